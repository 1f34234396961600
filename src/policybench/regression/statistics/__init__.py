"""The rule that decides whether scores are worse, and the measurement of its error rates.

Start with rule.py. This package works on arrays alone, and knows nothing of runs or files. Every
score in it is a *gain*: a run's return minus the return of a random policy. A run that failed has
a gain of 0. The last axis of an array of gains is always the runs.
"""
