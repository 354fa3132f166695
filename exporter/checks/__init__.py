"""What is wrong with one DAG, metric or process: pure functions of facts, settings and the time."""
