"""Finds the answer in a final message."""
