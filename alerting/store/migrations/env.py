"""Alembic's entry point. It runs the migrations inside the transaction that `StateStore` has begun."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
