"""Dialogs for memory, knowledge and backups."""
