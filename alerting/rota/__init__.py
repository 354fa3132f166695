"""Who is on duty: reading a rota, keeping it current, and checking that its people can be mentioned."""
