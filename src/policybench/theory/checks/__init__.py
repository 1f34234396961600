"""Compares identities, estimators and false claims with exact answers. Nothing here draws."""
