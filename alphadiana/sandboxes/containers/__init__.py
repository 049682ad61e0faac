"""Sandboxes that run a task's own container image."""
