"""Events, commands and records shared between components. Imports no other Deskhand package."""
