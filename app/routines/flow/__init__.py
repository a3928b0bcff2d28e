"""Runs a routine: its loops, conditions, computed values and calls, across channels."""
