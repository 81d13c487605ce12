"""From typed columns to predictions.

`tasks` says what is predicted. `inputs` and `blocks` make up the `encoding` of the columns.
`fitting` trains the members that the `recipe` specifies, into an `ensemble`, which `file` saves.
`budget` distils that into one small network, if it has to fit in `max_bytes`.
"""
