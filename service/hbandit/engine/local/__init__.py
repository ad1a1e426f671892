"""Deciding in callers' processes: publishing the scorer, and taking in what was decided with it."""
