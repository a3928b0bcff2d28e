"""Persistent storage: the SQLite database, its repositories and secrets."""
