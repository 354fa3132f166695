"""The checks with which the `doctor` command finds faults in a set-up and says how to fix them.

No check sends a message or a page, except with `--test-page`.
"""
