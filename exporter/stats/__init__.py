"""Statistics on durations, activity and capacity. Nothing in this package reports a problem."""
