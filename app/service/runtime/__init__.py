"""One worker's service: its parts, its start and stop, and its background work."""
