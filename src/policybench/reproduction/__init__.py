"""Reruns published experiments and judges their claims."""
