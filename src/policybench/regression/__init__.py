"""Judges whether a change made an algorithm worse."""
