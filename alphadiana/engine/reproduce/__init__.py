"""Runs a stored experiment again."""
