"""Applies the decision rule to real results, in which runs may be missing, failed or cut short."""
