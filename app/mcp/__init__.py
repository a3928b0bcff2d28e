"""Connections to MCP servers, and the servers that are built in."""
