"""The Settings pages, and the widgets that they share with the first-run window."""
