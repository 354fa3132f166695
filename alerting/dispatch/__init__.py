"""Decides who is paged and what each chat thread posts.

It changes the incidents and threads in memory, and returns the notifications for the caller to store and send.
"""
