"""The speed benchmark: `python -m policybench.benchmarks.speed`."""
