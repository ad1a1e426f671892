"""Learning a choice when it is due, and keeping all feedback."""

from alembic import op
from sqlalchemy import Boolean, Column, Double, Text

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for counter in ("closed_choices", "unanswered_choices", "late_feedback", "decisions_at_last_feedback"):
        op.drop_column("log_heads", counter)
    op.add_column("log_heads", Column("look_at", Double))
    op.add_column("log_heads", Column("schedule", Text))
    op.add_column("corrections", Column("silent", Boolean))
    op.add_column("attributions", Column("arm", Text))
    op.add_column("attributions", Column("metrics", Text))
    op.drop_index("decisions_closed", "decisions")
    op.create_index("decisions_by_time", "decisions", ["experiment_id", "decided_at"])
    op.create_index("feedback_by_time", "feedback", ["experiment_id", "received_at"])
    # An export now ends at `last_feedback_at`, so nothing that is stored may be later.
    for table in ("feedback", "attributions"):
        newest = f"(SELECT max(received_at) FROM {table} WHERE experiment_id = log_heads.experiment_id)"
        op.execute(
            f"UPDATE log_heads SET last_feedback_at = {newest} WHERE coalesce(last_feedback_at, 0) < {newest}"
        )
