"""What `explain` and `backtest` print."""
