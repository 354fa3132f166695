"""The one list of what is wrong, across sources. Gauges, rules, `status`, pages and the chat repeat it."""
