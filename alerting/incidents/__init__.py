"""A problem's life, from opened to closed, as events. It knows nothing of messages."""
