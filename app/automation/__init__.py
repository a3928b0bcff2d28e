"""Unattended routine runs: once for each row of a table, on a schedule, and as a demo."""
