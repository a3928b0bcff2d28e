"""Twelve desktop chores that are recorded once, and replayed with other values from several states."""
