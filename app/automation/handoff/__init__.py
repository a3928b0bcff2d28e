"""Running the entries of a handoff file."""
