"""The dashboard's pages, and what their forms do."""
