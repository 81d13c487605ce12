"""Running a solver: one run, many runs at once, a traced epoch, and the results."""
