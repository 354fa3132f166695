"""The Jinja templates of the chat messages, and their renderer."""
