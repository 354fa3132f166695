"""What happens in the simulated warehouse, as a function of time. Nothing here reads a clock or writes anything."""
