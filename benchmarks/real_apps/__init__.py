"""Approvals and routines on real applications, checked against the database of each server."""
