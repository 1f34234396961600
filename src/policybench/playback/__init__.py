"""Plays a saved policy back, to score it or to record a video."""
