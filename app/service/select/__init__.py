"""Choosing an arm. `record` and `streams` run inside the writer's transaction."""
