"""Broken tracking: stretches in which rewards were lost, and what to do about them."""
