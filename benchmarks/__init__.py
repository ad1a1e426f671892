"""Measurements behind the figures in docs/. Each runs as `python -m benchmarks.NAME`."""
