"""The sections of config.toml, one module for each feature."""
