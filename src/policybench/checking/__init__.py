"""The conformance test for algorithm files."""
