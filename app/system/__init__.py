"""Operating system services: paths, files, autostart and background tasks."""
