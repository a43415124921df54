"""Keeping each experiment's sampler up to date with its counts."""
