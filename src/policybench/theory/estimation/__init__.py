"""Runs the gradient estimators of algorithms/ on episodes of a finite MDP, and measures them."""
