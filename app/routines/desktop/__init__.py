"""Compiles and replays what is particular to desktop routines: documents, cells, files and dialogs."""
