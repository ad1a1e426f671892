"""The HTTP client. It knows the wire contract only; import its names from `hbandit`."""
