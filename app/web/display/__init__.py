"""Turning results into what a page shows."""
