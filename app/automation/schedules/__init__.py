"""Running a routine at set times."""
