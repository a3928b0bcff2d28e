"""The knowledge server, which indexes the directories that the user selected."""
