"""Durations, activity and capacity: figures, with no problem in them."""
