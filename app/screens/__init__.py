"""The Screen interface, its snapshots, tools and risk rules, and the browser and desktop drivers."""
