"""Searches for settings, with an equal budget for each algorithm."""
