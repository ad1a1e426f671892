"""Definitions and their changes."""
