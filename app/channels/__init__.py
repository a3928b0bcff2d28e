"""The channels that execute tasks, one for each switch."""
