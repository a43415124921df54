"""What Highdraw does by itself: endings, guardrails, and announcing winners and silences."""
