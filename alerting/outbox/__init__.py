"""Delivers the stored messages to the chat and the receivers, in order and within their rate limits."""
