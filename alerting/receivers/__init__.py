"""Each receiver is given a `Notification` with its incidents, and words it."""
