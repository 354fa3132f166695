"""The web UI, the endpoints such as /metrics, and the HTTP server that answers them."""
