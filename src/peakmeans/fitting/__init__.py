"""From data and settings to fitted models: the first pass, the starts, restarts in shared passes, and checkpoints."""
