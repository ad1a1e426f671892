"""Decisions that callers' processes make, and what awaits them."""

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, LargeBinary, PrimaryKeyConstraint, Text

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("log_heads", Column("pending", BigInteger, nullable=False, server_default="0"))
    op.add_column("decisions", Column("scorer", Text))
    op.add_column("attributions", Column("named", Text))
    op.create_table(
        "pending_feedback",
        Column("received_at", Double, nullable=False),
        Column("experiment_id", Integer, nullable=False),
        Column("owner", LargeBinary, nullable=False),
        Column("identity", LargeBinary, nullable=False),
        Column("request", Text, nullable=False),
        PrimaryKeyConstraint("experiment_id", "owner", "identity", name="pending_feedback_held_once"),
    )
    op.create_index("pending_feedback_by_age", "pending_feedback", ["experiment_id", "received_at"])
    op.create_table(
        "erasures",
        Column("erased_at", Double, nullable=False),
        Column("experiment_id", Integer, nullable=False),
        Column("owner", LargeBinary, nullable=False),
        PrimaryKeyConstraint("experiment_id", "owner", name="erasures_pk"),
    )
