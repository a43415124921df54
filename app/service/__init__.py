"""What happens on a select, a reward or an edit."""
