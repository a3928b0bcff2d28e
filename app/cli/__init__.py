"""The command-line interface, a client of the running app's HTTP API."""
