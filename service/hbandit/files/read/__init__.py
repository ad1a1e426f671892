"""From bytes to rows (`table`, `json_lines`), then `records`, then a `log` or a file of `corrections`."""
