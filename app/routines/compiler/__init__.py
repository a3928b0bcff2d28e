"""Compiling a task's traces into a routine."""
