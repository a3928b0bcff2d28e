"""The files server, which accesses the directories that the user granted."""
