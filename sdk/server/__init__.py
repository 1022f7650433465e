"""`impasto serve`: a page, and an HTTP API. It needs the `serve` extra."""
