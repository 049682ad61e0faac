"""Turns an experiment file into checked settings and loaded tasks."""
