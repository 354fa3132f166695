"""What each DAG waits for in others, and when that will come."""
