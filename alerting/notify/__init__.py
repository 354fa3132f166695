"""Who is told of an event, and in which thread: small stages in a row, listed in `pipeline.py`."""
