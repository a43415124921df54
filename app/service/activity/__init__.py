"""The record of what happened, and the webhook that hears of it."""
