"""Settings: their schema, and reading and editing `config.toml`."""
