"""Task cards, the task and history windows, and the HUD."""
