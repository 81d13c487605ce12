"""From a table to a model, with an honest account of how good it is.

`preparation` says what is predicted from what, with `targets`, `screening` and `dependence`.
`cross_validation` scores and fits, and `saved` scores a model file. Both give `results`, from
`scoring`, `thresholds` and `coverage`. `summary`, `cautions` and `report` tell the outcome.
"""
