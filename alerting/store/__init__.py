"""Rows: incidents, events, threads, silences and the outbox."""
