"""What browsers load: the dashboard and the script for web pages."""
