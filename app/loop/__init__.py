"""The agent loop, its tool types and the executor that runs every tool call."""
