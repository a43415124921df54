"""Rewards, impressions and clicks. `record` and `corrections` run inside the transaction."""
