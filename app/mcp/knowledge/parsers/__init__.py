"""Document parsers, which run in a child process."""
