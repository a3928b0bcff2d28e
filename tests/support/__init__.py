"""Helpers shared by tests and benchmarks: a scripted model, a local site and a running app."""
