"""Measures how well slow runs are detected, on simulated or real runs: `python -m benchmarks.baselines`."""
