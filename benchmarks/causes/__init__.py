"""A simulated warehouse of DAGs that depend on each other, in which the truth is known."""
