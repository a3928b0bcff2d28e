"""The tray icon and the windows. They display state snapshots and send commands, with no business logic."""
