"""Agents: the code or the program around the model."""
