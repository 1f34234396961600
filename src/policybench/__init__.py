"""A benchmark and reproducibility suite for policy-gradient reinforcement learning."""
