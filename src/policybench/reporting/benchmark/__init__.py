"""The report that `bench` and `report` write on a set of results."""
