"""The live page of `backpass play`.

`datasets` and `settings` make an `experiment`, whose moments become a `scene`, `words` and
`takeaways`; none of these needs a browser. `controls`, `plots` and `display` are the Bokeh parts,
which `page` ties together for one tab of the `server`.
"""
