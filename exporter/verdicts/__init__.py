"""Pure functions of facts, settings and the time. Everything else repeats what they decide."""
