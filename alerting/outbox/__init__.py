"""Delivers the stored messages to the chat, in order and within the chat service's rate limit."""
