"""Connections, transactions and the one writer. Nothing here knows about bandits."""
