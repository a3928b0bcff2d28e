"""Locators, and resolving them on a snapshot."""
