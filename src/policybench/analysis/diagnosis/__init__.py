"""Reads what runs logged, and names what looks wrong. docs/diagnosis.md explains the thresholds."""
