"""The experiments of the two sources, repeated. `python -m benchmarks.reproduce` rewrites the page."""

PAGE = "benchmarks/reproduction.md"
