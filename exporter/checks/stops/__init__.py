"""Work that should be happening and is not, and what it waits for."""
