"""Turns notifications into chat messages and alerts, and holds the clients for PagerDuty, webhooks and Apprise."""
