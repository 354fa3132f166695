"""Simulates DAGs that depend on each other, with known faults, to score root causes and early warnings."""
