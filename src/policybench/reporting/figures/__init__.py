"""The kinds of figure that a report can show, one in each module."""
