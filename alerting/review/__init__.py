"""The history of incidents and its statistics, for the `incidents` command, the web UI, the reports and the
counters.
"""
