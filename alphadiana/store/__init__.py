"""A run on disk: its manifest, its journals, and who is working on it."""
