"""Records an update written in plain PyTorch, and replays it without Python."""
