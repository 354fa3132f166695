"""Learns the usual durations of DAGs and tasks, finds runs that take too long, and predicts when runs will end."""
