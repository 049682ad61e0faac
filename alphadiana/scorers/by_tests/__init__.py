"""Scorers that run a task's tests on what the agent left in its sandbox."""
