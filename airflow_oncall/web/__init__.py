"""The HTTP endpoints, and the server that answers them."""
