"""Estimating each arm's mean reward from counts per period, for `auto` and the report."""
