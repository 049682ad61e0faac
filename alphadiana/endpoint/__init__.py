"""Calling a model: every request is sent, retried and metered here."""
