"""The memory server, which stores notes from earlier tasks."""
