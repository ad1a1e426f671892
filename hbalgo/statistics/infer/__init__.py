"""From what was accumulated to estimates, intervals and tests."""
