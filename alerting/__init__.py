"""Tracks incidents and notifies people: through the team chat, receivers such as PagerDuty, and alert rules."""
