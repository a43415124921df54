"""Trying policies out: replay, simulate and the demo."""
