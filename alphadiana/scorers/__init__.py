"""Scorers, which decide whether an attempt's answer is right."""
