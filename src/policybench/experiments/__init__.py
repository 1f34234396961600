"""Says what to run: suites, presets and tasks, the jobs planned from them, and their identity."""
