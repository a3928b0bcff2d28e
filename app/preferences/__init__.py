"""The logic behind the Settings window and the first-run setup, without their widgets."""
