"""The history of incidents and its statistics, for the `incidents` command, the web UI, reports and counters."""
