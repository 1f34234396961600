"""Shows the verdicts of `compare` and `regress`: in the terminal, as JSON, and on a page."""
