"""The hourly check and the freshness report."""
