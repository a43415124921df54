"""The script for web pages."""
