"""Many rewards or observations at once, as CSV or JSON."""
