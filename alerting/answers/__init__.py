"""Brings the commands that people give in the chat to the incidents."""
