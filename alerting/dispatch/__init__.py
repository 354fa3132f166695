"""Decides who is paged and what each chat thread posts. It returns `Notification` values, and stores or sends none."""
