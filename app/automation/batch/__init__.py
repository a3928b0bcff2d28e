"""Running a routine for each row of a table."""
