"""Tables, transactions and queries, and all that differs between databases."""
