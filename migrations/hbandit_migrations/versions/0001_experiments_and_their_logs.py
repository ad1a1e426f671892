"""Experiments and their logs."""

from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    SmallInteger,
    Text,
    UniqueConstraint,
    text,
)

revision = "0001"
down_revision = None

Key = Text().with_variant(Text(collation="C"), "postgresql")


def required(name: str, type_: Any) -> Column[Any]:
    return Column(name, type_, nullable=False)


def upgrade() -> None:
    op.create_table(
        "experiments",
        required("id", Integer),
        Column("name", Key),
        required("stamp", BigInteger),
        required("created_at", Double),
        Column("deleted_at", Double),
        Column("definition", Text),
        required("policy_revision", Integer),
        Column("arms", Text),
        required("window_seconds", Double),
        PrimaryKeyConstraint("id", name="experiments_pk"),
        UniqueConstraint("name", name="experiments_one_per_name"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "log_heads",
        required("position", BigInteger),
        required("checksum", BigInteger),
        Column("frozen_position", BigInteger),
        required("closed_choices", BigInteger),
        required("unanswered_choices", BigInteger),
        required("late_feedback", BigInteger),
        required("experiment_id", Integer),
        PrimaryKeyConstraint("experiment_id", name="log_heads_pk"),
    )
    op.create_table(
        "decision_counts",
        required("writer", BigInteger),
        required("decisions", BigInteger),
        required("experiment_id", Integer),
        PrimaryKeyConstraint("experiment_id", "writer", name="decision_counts_pk"),
    )
    op.create_table(
        "arm_sets",
        required("offered_at", Double),
        required("experiment_id", Integer),
        required("digest", LargeBinary),
        required("arms", LargeBinary),
        PrimaryKeyConstraint("experiment_id", "digest", name="arm_sets_stored_once"),
    )
    op.create_table(
        "decisions",
        required("decided_at", Double),
        required("closes_at", Double),
        required("fingerprint", BigInteger),
        required("experiment_id", Integer),
        required("active", Boolean),
        required("closed", Boolean),
        required("decision_id", Key),
        required("arm_set", LargeBinary),
        required("choices", Text),
        Column("context", Text),
        Column("probabilities", Text),
        PrimaryKeyConstraint("experiment_id", "decision_id", name="decisions_one_per_id"),
        Index(
            "decisions_open",
            "experiment_id",
            "closes_at",
            postgresql_where=text("NOT closed"),
            sqlite_where=text("closed = 0"),
        ),
        Index(
            "decisions_closed",
            "experiment_id",
            "closes_at",
            postgresql_where=text("closed"),
            sqlite_where=text("closed = 1"),
        ),
    )
    op.create_table(
        "feedback",
        required("received_at", Double),
        required("payoff", Double),
        required("experiment_id", Integer),
        required("slot", SmallInteger),
        required("late", Boolean),
        required("decision_id", Key),
        required("feedback_id", Key),
        PrimaryKeyConstraint(
            "experiment_id", "decision_id", "slot", "feedback_id", name="feedback_counted_once"
        ),
    )
    op.create_table(
        "observations",
        required("position", BigInteger),
        required("checksum", BigInteger),
        required("decided_at", Double),
        required("settled_at", Double),
        required("payoff", Double),
        Column("probability", Double),
        required("experiment_id", Integer),
        required("slot", SmallInteger),
        required("source", SmallInteger),
        Column("decision_id", Key),
        required("arm", Text),
        required("arm_set", LargeBinary),
        Column("context", Text),
        PrimaryKeyConstraint("experiment_id", "position", name="observations_one_per_position"),
        UniqueConstraint("experiment_id", "decision_id", "slot", name="observations_one_per_choice"),
    )
    op.create_table(
        "snapshots",
        required("position", BigInteger),
        required("log_checksum", BigInteger),
        required("experiment_id", Integer),
        required("format", Integer),
        required("kind", Key),
        required("digest", LargeBinary),
        required("arrays", LargeBinary),
        PrimaryKeyConstraint("experiment_id", "kind", "position", name="snapshots_insert_only"),
    )
    op.create_table(
        "imports",
        required("import_id", BigInteger),
        required("started_at", Double),
        required("touched_at", Double),
        required("moved_rank", BigInteger),
        required("moved_line", BigInteger),
        required("imported", BigInteger),
        required("duplicates", BigInteger),
        required("experiment_id", Integer),
        required("rows_per_move", Integer),
        required("state", Key),
        Column("arm_set", LargeBinary),
        PrimaryKeyConstraint("experiment_id", "import_id", name="imports_pk"),
    )
    op.create_table(
        "staged_rows",
        required("import_id", BigInteger),
        required("rank", BigInteger),
        required("line", BigInteger),
        Column("decided_at", Double),
        required("payoff", Double),
        Column("probability", Double),
        required("experiment_id", Integer),
        required("slot", SmallInteger),
        Column("decision_id", Key),
        required("arm", Text),
        Column("arm_set", LargeBinary),
        Column("context", Text),
        PrimaryKeyConstraint("experiment_id", "import_id", "rank", "line", name="staged_rows_in_order"),
    )
