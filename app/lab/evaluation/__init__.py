"""Off-policy evaluation: what other ways of choosing would have earned on a log's traffic."""
