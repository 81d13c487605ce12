"""Files and frames become typed columns. docs/tables.md gives the principles.

`sources` opens a file, `layout` and `totals` find its rows of data, `parsing` gives each column its
type, and `reading` joins these steps. `frames` does the same for tables in memory.
"""
