"""Bounded values that add up as observations come. They draw no conclusions."""
