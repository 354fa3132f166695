"""Prints how long runs took against their usual time, for the `explain` and `backtest` commands."""
