"""Replaying a table of would-be clicks through the HTTP API, to compare policies."""
