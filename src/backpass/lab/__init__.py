"""The two exercises of ELE888 Lab 3, in the notation of Duda, Hart and Stork's chapter 6.

An `experiment` is a `dataset` with `settings`; the playground uses the same three modules.
`xor` and `wine` run the exercises, and `wine` also takes any table from `table_data`. The results
become sentences in `summary`, tables in `text_tables`, JSON in `json_output`, and a page with
figures in `report`. `marking` has the `checker` compare a student's weights with a run.
"""
