"""Reads the commands that people give in the chat, and applies them to the incidents."""
