"""The two exercises of ELE888 Lab 3, in the notation of Duda, Hart and Stork's chapter 6.

`xor` and `wine` do them, from the parts in `experiment` and `spread`. The results become words
and tables in `summary`, JSON in `record`, and a page with figures in `report`.
"""
