"""Work on a whole database: migrating, copying, verifying and removing old rows."""
