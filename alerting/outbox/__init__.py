"""Delivers the stored messages to the chat, in order and at its pace."""
