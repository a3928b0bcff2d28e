"""Builds training data from the recorded steps of tasks."""
