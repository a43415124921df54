"""Fitting the contextual model to a sample of the log."""
