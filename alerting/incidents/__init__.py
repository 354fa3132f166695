"""What is announced, and when. Only `announcer` and `rota_watch` do I/O."""
