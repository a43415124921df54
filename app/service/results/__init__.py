"""The report, the history and the export."""
