"""Did a change make it worse? Verdicts with controlled error rates; see docs/regression.md."""
