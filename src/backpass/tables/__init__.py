"""Tables, from frames or from files, as typed columns."""
