"""What callers send, how it is checked, and how it is refused."""
