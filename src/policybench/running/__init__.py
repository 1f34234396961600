"""Plans runs, executes them and stores what they produce."""
