"""The usage window."""
