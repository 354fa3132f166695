"""Who is told: Grafana alert rules, and the threads and reports in the team chat."""
