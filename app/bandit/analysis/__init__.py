"""The report's figures, and the test that calls a winner."""
