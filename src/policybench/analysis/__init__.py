"""Reads results and computes statistics from them."""
