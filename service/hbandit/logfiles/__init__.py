"""Logs as files: CSV, JSON Lines and Vowpal Wabbit's DSJSON. Everything here streams and blocks."""
