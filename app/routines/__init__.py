"""Routines: a task that is done once with a model, and then again without one."""
