"""The sections of the theory report, one to a module. `theory/report.py` puts them in order."""
