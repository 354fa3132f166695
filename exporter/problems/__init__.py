"""The list of current problems from all sources, which the gauges, rules, `status`, web UI and chat all show."""
