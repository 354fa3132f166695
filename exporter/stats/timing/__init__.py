"""Usual durations, and why a run is not keeping to them."""
