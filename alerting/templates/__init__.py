"""The wording of every message."""
