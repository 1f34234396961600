"""Turns results into figures, tables and pages."""
