"""From an experiment file to checked settings and loaded tasks."""
