"""Trains the working tree and a git commit side by side, adding seeds until there is a verdict."""
