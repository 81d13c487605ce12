"""Running a solver: the driver, many runs at once, a traced epoch, and what a run leaves."""
