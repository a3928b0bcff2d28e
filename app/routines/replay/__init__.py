"""Replaying a routine without a model."""
