"""The rule that decides whether scores are worse, and the measurement of its error rates."""
