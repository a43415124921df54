"""Highdraw: a self-hosted bandit service."""
