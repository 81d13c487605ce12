"""From a table to a model, with an honest account of how good it is.

`preparation` says what is predicted from what, with the help of `screening` and `dependence`.
`cross_validation` scores and fits. `summary`, `cautions` and `report` tell the outcome.
"""
