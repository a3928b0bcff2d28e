"""Measures each feature through each interface. `__main__` describes the method."""
