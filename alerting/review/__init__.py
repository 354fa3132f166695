"""What has happened, and its figures: for `incidents`, the history page, the reports and the counters."""
