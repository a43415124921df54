"""Who may do what: keys, sign-ins, callers without a key, and tokens."""
