"""Checks policy-gradient theory against exact answers on finite MDPs."""
