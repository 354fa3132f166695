"""Which run waits for which across DAGs, the root cause of each problem, and forecasts."""
