"""Agents that are programs, and so run in a sandbox."""
