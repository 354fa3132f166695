"""Revision 1 of the state database: creates the key-value records and the chat's outbox."""

from alembic import op
from sqlalchemy import Boolean, Column, Float, Integer, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "records",
        Column("kind", Text, primary_key=True),
        Column("key", Text, primary_key=True),
        Column("value", Text, nullable=False),
    )
    op.create_table(
        "messages",
        Column("id", Integer, primary_key=True),
        Column("key", Text, nullable=False, unique=True),
        Column("thread", Text, nullable=False, index=True),
        Column("mentions", Boolean, nullable=False),
        Column("revision", Integer, nullable=False),
        Column("changed_at", Float, nullable=False),
        Column("waiting_since", Float, index=True),
        Column("given_up_at", Float, index=True),
        Column("nonce", Text, nullable=False),
        Column("first_tried_revision", Integer),
        Column("destination", Text),
        Column("remote_id", Text),
        Column("refusals", Integer, nullable=False),
        Column("reposted", Boolean, nullable=False),
        Column("text", Text, nullable=False),
    )
