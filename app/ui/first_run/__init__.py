"""The first-run window."""
