"""The state database: incidents, events, threads, silences and the outbox."""
