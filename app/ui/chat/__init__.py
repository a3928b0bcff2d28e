"""The chat pane and the quick input window."""
