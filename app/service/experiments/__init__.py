"""Experiments and their arms: in memory, as callers read them, and as they are edited."""
