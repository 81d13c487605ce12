"""From typed columns to predictions: the encoding, the default recipe, the ensemble, its file."""
