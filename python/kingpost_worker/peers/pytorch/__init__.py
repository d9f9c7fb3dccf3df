"""The `torch` peer."""
