"""Showing a user's text in a message."""


def quoted(text: object) -> str:
    """Short, and with its control characters spelled out."""
    shown = repr(text)
    return shown if len(shown) <= 80 else f"{shown[:76]}...{shown[-1]}"
