"""One reader for each format that results come in."""
