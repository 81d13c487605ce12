"""From a table to a model, with an honest account of how good it is.

`question` says what is to be predicted from what, `trial` fits and scores, and `summary` and
`report` tell the outcome.
"""
