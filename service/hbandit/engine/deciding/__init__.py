"""From an offer to a committed decision."""
