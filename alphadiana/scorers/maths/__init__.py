"""Decides whether two pieces of mathematics are the same answer."""
