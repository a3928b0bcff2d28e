"""Writes CSV and XLSX files, and appends rows to them. Blocking; call from a worker thread."""
