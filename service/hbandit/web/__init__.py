"""The HTTP edge: parse, call the engine, format."""
