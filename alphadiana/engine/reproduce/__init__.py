"""Running a stored experiment again."""
