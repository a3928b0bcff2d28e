"""The Routines window, and its entry points from the tray menu and from a task."""
