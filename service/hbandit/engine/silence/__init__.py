"""When a choice is due, and what its silence means."""
