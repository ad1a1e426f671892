"""Corrections, units, control groups and allocations.

The large tables only gain nullable columns, which rewrites no row. Only the snapshots are copied.
"""

from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Text,
    text,
)

revision = "0002"
down_revision = "0001"

Key = Text().with_variant(Text(collation="C"), "postgresql")


def required(name: str, type_: Any) -> Column[Any]:
    return Column(name, type_, nullable=False)


def upgrade() -> None:
    _add_columns()
    _add_tables()
    _name_snapshots()
    _note_what_was_pruned()


def _add_columns() -> None:
    of_choice = {"unit": Key, "control": Boolean, "control_share": Double, "allocation": Text}
    added: dict[str, dict[str, Any]] = {
        "experiments": {"changed": Text},
        "decisions": {**of_choice, "turn": BigInteger},
        "feedback": {"metrics": Text},
        "observations": {**of_choice, "metrics": Text, "weight": Double},
        "staged_rows": {**of_choice, "metrics": Text, "weight": Double},
        "log_heads": {
            "base_decided_at": Double,
            "last_feedback_at": Double,
            "decisions_at_last_feedback": BigInteger,
        },
    }
    for table, columns in added.items():
        for name, type_ in columns.items():
            op.add_column(table, Column(name, type_))
    for name in ("corrected", "changed", "voided", "base", "unattributed"):
        op.add_column("log_heads", Column(name, BigInteger, nullable=False, server_default="0"))
    has_unit: dict[str, Any] = dict.fromkeys(["postgresql_where", "sqlite_where"], text("unit IS NOT NULL"))
    op.create_index(
        "decisions_one_per_turn", "decisions", ["experiment_id", "unit", "turn"], unique=True, **has_unit
    )
    op.create_index("observations_of_units", "observations", ["experiment_id", "unit"], **has_unit)


def _add_tables() -> None:
    op.create_table(
        "attributions",
        required("received_at", Double),
        required("payoff", Double),
        required("experiment_id", Integer),
        required("unit", Key),
        required("feedback_id", Key),
        Column("decision_id", Key),
        PrimaryKeyConstraint("experiment_id", "unit", "feedback_id", name="attributions_made_once"),
    )
    op.create_index("attributions_by_age", "attributions", ["experiment_id", "received_at"])
    op.create_table(
        "corrections",
        required("position", BigInteger),
        required("number", BigInteger),
        Column("payoff", Double),
        required("experiment_id", Integer),
        required("final", Boolean),
        Column("metrics", Text),
        PrimaryKeyConstraint("experiment_id", "position", "number", name="corrections_in_order"),
    )
    op.create_index("corrections_by_number", "corrections", ["experiment_id", "number"])
    op.create_table(
        "voids",
        required("number", BigInteger),
        required("decided_from", Double),
        required("decided_to", Double),
        required("first_position", BigInteger),
        required("last_position", BigInteger),
        required("experiment_id", Integer),
        Column("arm", Text),
        PrimaryKeyConstraint("experiment_id", "number", name="voids_in_order"),
    )
    op.create_table(
        "changes",
        required("number", BigInteger),
        required("experiment_id", Integer),
        required("kind", Text),
        required("detail", Text),
        PrimaryKeyConstraint("experiment_id", "number", name="changes_in_order"),
    )


def _name_snapshots() -> None:
    """The new columns have no defaults, so that a replica of the last release can add no snapshot."""
    op.rename_table("snapshots", "unnamed_snapshots")
    op.create_table(
        "snapshots",
        required("position", BigInteger),
        required("log_checksum", BigInteger),
        required("experiment_id", Integer),
        required("format", Integer),
        required("kind", Key),
        required("digest", LargeBinary),
        required("policy", Key),
        required("revision", Integer),
        required("corrected", BigInteger),
        required("learned", BigInteger),
        required("served", Boolean),
        required("outdated", Boolean),
        required("arrays", LargeBinary),
        PrimaryKeyConstraint(
            "experiment_id",
            "kind",
            "position",
            "policy",
            "revision",
            "corrected",
            name="snapshots_one_per_model",
        ),
    )
    op.execute(
        """
        INSERT INTO snapshots
        SELECT position, log_checksum, experiment_id, format, kind, digest,
            '', 1, 0, position, true, false, arrays
        FROM unnamed_snapshots
        """
    )
    op.drop_table("unnamed_snapshots")


def _note_what_was_pruned() -> None:
    """A pruned log can be learned again only from its oldest snapshots. The later of the two is the base."""
    own = "experiment_id = log_heads.experiment_id"
    op.execute(
        f"""
        UPDATE log_heads SET base = coalesce(
            (SELECT min(position) FROM snapshots WHERE {own} GROUP BY kind ORDER BY 1 DESC LIMIT 1), position
        )
        WHERE position > 0 AND NOT EXISTS (SELECT 1 FROM observations WHERE {own} AND position = 1)
        """
    )
    # The pruned rows' times are gone, but each was decided before this row was settled.
    op.execute(
        f"""
        UPDATE log_heads SET base_decided_at = (
            SELECT settled_at FROM observations
            WHERE {own} AND position >= log_heads.base ORDER BY position LIMIT 1
        )
        WHERE base > 0
        """
    )
