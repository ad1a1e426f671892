"""Feedback and windows: what appends to the log."""
