"""Records an update that is written in plain PyTorch, and replays it without Python.

docs/architecture.md explains how the files of this package work together.
"""
