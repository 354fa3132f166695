"""Decides who is paged and what each thread posts. Values go in and `Notification` values come out: no SQL, no text."""
