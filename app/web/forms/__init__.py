"""Between what people type and what the service takes."""
