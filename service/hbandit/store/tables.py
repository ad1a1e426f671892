"""The schema. Times are seconds since the epoch, by the database's clock.

Every key starts with the experiment, so that tables can be sharded by it. There are no foreign keys: an
experiment's row is never removed, and checking one would make every select lock that row. Wide columns come
first, which spares Postgres its alignment padding.
"""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    SmallInteger,
    Table,
    Text,
    UniqueConstraint,
    text,
)

metadata = MetaData()

# Byte order: fast, and the same on both databases whatever the locale.
Key = Text().with_variant(Text(collation="C"), "postgresql")


def required(name: str, type_: Any) -> Column[Any]:
    return Column(name, type_, nullable=False)


def counter(name: str) -> Column[Any]:
    return Column(name, BigInteger, nullable=False, server_default="0")


def of_choice() -> list[Column[Any]]:
    """What a choice may have beside its offer. Null where it does not apply, which takes no room."""
    return [
        Column("unit", Key),
        # True in the control's group.
        Column("control", Boolean),
        # Null if the experiment had no control at the time.
        Column("control_share", Double),
        # JSON: the `weights` and `holdings` of an allocation.
        Column("allocation", Text),
    ]


def of_units(name: str, *columns: str, unique: bool = False) -> Index:
    has_unit = text("unit IS NOT NULL")
    return Index(
        name,
        "experiment_id",
        "unit",
        *columns,
        unique=unique,
        postgresql_where=has_unit,
        sqlite_where=has_unit,
    )


experiments = Table(
    "experiments",
    metadata,
    required("id", Integer),
    # Null once deleted: the row stays as a tombstone, so that its id is never reused.
    Column("name", Key),
    # Random, and new at each change. Tells a replica that what it cached is out of date.
    required("stamp", BigInteger),
    required("created_at", Double),
    Column("deleted_at", Double),
    # JSON: the body of the request that created it, with defaults filled in. Emptied by the purge.
    Column("definition", Text),
    required("policy_revision", Integer),
    Column("arms", Text),
    required("window_seconds", Double),
    # JSON: the other settings that have been changed since, by name.
    Column("changed", Text),
    PrimaryKeyConstraint("id", name="experiments_pk"),
    UniqueConstraint("name", name="experiments_one_per_name"),
    sqlite_autoincrement=True,
)

# The end of each experiment's log. Locking this row is what locks the experiment.
log_heads = Table(
    "log_heads",
    metadata,
    required("position", BigInteger),
    required("checksum", BigInteger),
    # Where the policy stops while the experiment is frozen.
    Column("frozen_position", BigInteger),
    required("experiment_id", Integer),
    # `Head` describes these.
    *map(counter, ["corrected", "changed", "voided", "base", "unattributed", "erased", "pending"]),
    Column("base_decided_at", Double),
    Column("last_feedback_at", Double),
    Column("look_at", Double),
    Column("schedule", Text),
    PrimaryKeyConstraint("experiment_id", name="log_heads_pk"),
)

# One row for each process that selects, so that counting decisions makes no replica wait for another.
decision_counts = Table(
    "decision_counts",
    metadata,
    required("writer", BigInteger),
    required("decisions", BigInteger),
    required("experiment_id", Integer),
    PrimaryKeyConstraint("experiment_id", "writer", name="decision_counts_pk"),
)

# What has been done under an experiment's rules. Changed only under its lock.
books = Table(
    "books",
    metadata,
    required("experiment_id", Integer),
    # JSON: each rule's `hbalgo.rules.Account`.
    required("accounts", Text),
    PrimaryKeyConstraint("experiment_id", name="books_pk"),
)

arm_sets = Table(
    "arm_sets",
    metadata,
    # Renewed every few minutes while the set is in use.
    required("offered_at", Double),
    required("experiment_id", Integer),
    required("digest", LargeBinary),
    # A set's JSON, compressed by zlib, or one arm's JSON. The module `arm_sets` describes the keys.
    required("arms", LargeBinary),
    PrimaryKeyConstraint("experiment_id", "digest", name="arm_sets_stored_once"),
)

# The features that bare ids inherit.
# A removed arm stays as a row for a while, so that replicas hear of it.
catalogue = Table(
    "catalogue",
    metadata,
    # Counts the changes to an experiment's catalogue.
    required("version", BigInteger),
    required("experiment_id", Integer),
    required("arm_id", Key),
    # JSON, or null once it is removed.
    Column("arm", LargeBinary),
    PrimaryKeyConstraint("experiment_id", "arm_id", name="catalogue_one_per_id"),
    # For catalogue.changes.
    Index("catalogue_by_version", "experiment_id", "version"),
)

# Changed only under the experiment's lock.
catalogue_heads = Table(
    "catalogue_heads",
    metadata,
    required("version", BigInteger),
    required("size", BigInteger),
    required("checksum", BigInteger),
    required("experiment_id", Integer),
    PrimaryKeyConstraint("experiment_id", name="catalogue_heads_pk"),
)

decisions = Table(
    "decisions",
    metadata,
    required("decided_at", Double),
    required("closes_at", Double),
    required("fingerprint", BigInteger),
    required("experiment_id", Integer),
    required("active", Boolean),
    required("closed", Boolean),
    required("decision_id", Key),
    required("arm_set", LargeBinary),
    # JSON: [arm, probability] for each slot.
    required("choices", Text),
    Column("context", Text),
    # JSON: the first choice's distribution, if the caller asked for it.
    Column("probabilities", Text),
    *of_choice(),
    # Orders a unit's decisions: a count or, in a local experiment, the time in microseconds.
    Column("turn", BigInteger),
    # Its name, if the decision was made in a caller's process.
    Column("scorer", Text),
    PrimaryKeyConstraint("experiment_id", "decision_id", name="decisions_one_per_id"),
    # For units.latest, and so that two replicas that decide for one unit cannot both take its next turn.
    of_units("decisions_one_per_turn", "turn", unique=True),
    # For decisions.ended and decisions.experiments_due.
    Index(
        "decisions_open",
        "experiment_id",
        "closes_at",
        postgresql_where=text("NOT closed"),
        sqlite_where=text("closed = 0"),
    ),
    # For `traces`, and pruning.prune_decisions.
    Index("decisions_by_time", "experiment_id", "decided_at"),
)

# All feedback but a choice's lone report with no id that was learned on arrival: its observation holds that.
feedback = Table(
    "feedback",
    metadata,
    required("received_at", Double),
    required("payoff", Double),
    required("experiment_id", Integer),
    required("slot", SmallInteger),
    required("late", Boolean),
    required("decision_id", Key),
    # Empty if the caller chose none.
    required("feedback_id", Key),
    Column("metrics", Text),
    PrimaryKeyConstraint("experiment_id", "decision_id", "slot", "feedback_id", name="feedback_counted_once"),
    # For traces.arrivals and exports.fed_after.
    Index("feedback_by_time", "experiment_id", "received_at"),
)

# Where feedback that named a unit went, so that a retry never lands on a later decision.
attributions = Table(
    "attributions",
    metadata,
    required("received_at", Double),
    required("payoff", Double),
    required("experiment_id", Integer),
    required("unit", Key),
    required("feedback_id", Key),
    # Null if no decision could take it. The rest of the feedback is then kept here too.
    Column("decision_id", Key),
    Column("arm", Text),
    Column("metrics", Text),
    # JSON: the `decision_id` and `feedback_id`, if that decision never came. `unit` is then its owner.
    Column("named", Text),
    PrimaryKeyConstraint("experiment_id", "unit", "feedback_id", name="attributions_made_once"),
    # For pruning.prune_attributions.
    Index("attributions_by_age", "experiment_id", "received_at"),
)

# Feedback that came before its decision. The module `awaiting` describes this and the next.
pending_feedback = Table(
    "pending_feedback",
    metadata,
    required("received_at", Double),
    required("experiment_id", Integer),
    required("owner", LargeBinary),
    required("identity", LargeBinary),
    required("request", Text),
    PrimaryKeyConstraint("experiment_id", "owner", "identity", name="pending_feedback_held_once"),
    # For awaiting.oldest.
    Index("pending_feedback_by_age", "experiment_id", "received_at"),
)

erasures = Table(
    "erasures",
    metadata,
    required("erased_at", Double),
    required("experiment_id", Integer),
    required("owner", LargeBinary),
    PrimaryKeyConstraint("experiment_id", "owner", name="erasures_pk"),
)

# A row keeps the payoff that it was appended with. Only an erasure rewrites one.
observations = Table(
    "observations",
    metadata,
    # Counts from 1, without gaps.
    required("position", BigInteger),
    required("checksum", BigInteger),
    required("decided_at", Double),
    # When the payoff became known.
    required("settled_at", Double),
    required("payoff", Double),
    Column("probability", Double),
    required("experiment_id", Integer),
    required("slot", SmallInteger),
    # A `Source`.
    required("source", SmallInteger),
    Column("decision_id", Key),
    required("arm", Text),
    required("arm_set", LargeBinary),
    Column("context", Text),
    *of_choice(),
    # JSON: named numbers that add up as the payoff does. For an allocation, the arms' returns.
    Column("metrics", Text),
    # How many events an imported row stands for, if not one.
    Column("weight", Double),
    # For units.erase.
    of_units("observations_of_units"),
    PrimaryKeyConstraint("experiment_id", "position", name="observations_one_per_position"),
    UniqueConstraint("experiment_id", "decision_id", "slot", name="observations_one_per_choice"),
)

# Each replaces the payoff of one observation. A number is a time in microseconds, which only rises.
corrections = Table(
    "corrections",
    metadata,
    required("position", BigInteger),
    required("number", BigInteger),
    # Null voids the observation.
    Column("payoff", Double),
    required("experiment_id", Integer),
    # False if feedback, or another reading of silence, may still change it.
    required("final", Boolean),
    Column("metrics", Text),
    Column("silent", Boolean),
    PrimaryKeyConstraint("experiment_id", "position", "number", name="corrections_in_order"),
    # For corrections.first_changed.
    Index("corrections_by_number", "experiment_id", "number"),
)

# Each voids a stretch of time in one row, however many choices that holds. Numbered with the corrections.
voids = Table(
    "voids",
    metadata,
    required("number", BigInteger),
    required("decided_from", Double),
    required("decided_to", Double),
    # The part of the log that it applies to.
    required("first_position", BigInteger),
    required("last_position", BigInteger),
    required("experiment_id", Integer),
    Column("arm", Text),
    PrimaryKeyConstraint("experiment_id", "number", name="voids_in_order"),
)

# What GET /changes shows.
changes = Table(
    "changes",
    metadata,
    required("number", BigInteger),
    required("experiment_id", Integer),
    required("kind", Text),
    # JSON.
    required("detail", Text),
    PrimaryKeyConstraint("experiment_id", "number", name="changes_in_order"),
)

snapshots = Table(
    "snapshots",
    metadata,
    required("position", BigInteger),
    required("log_checksum", BigInteger),
    required("experiment_id", Integer),
    required("format", Integer),
    # Whose state this is: "policy" or "summary".
    required("kind", Key),
    required("digest", LargeBinary),
    # `snapshots.Entry` describes these.
    required("policy", Key),
    required("revision", Integer),
    required("corrected", BigInteger),
    required("learned", BigInteger),
    required("served", Boolean),
    required("outdated", Boolean),
    # A numpy .npz archive.
    required("arrays", LargeBinary),
    PrimaryKeyConstraint(
        "experiment_id", "kind", "position", "policy", "revision", "corrected", name="snapshots_one_per_model"
    ),
)

# Imports that are under way or lately ended.
imports = Table(
    "imports",
    metadata,
    required("import_id", BigInteger),
    required("started_at", Double),
    required("touched_at", Double),
    # The last staged row that has left its table.
    required("moved_rank", BigInteger),
    required("moved_line", BigInteger),
    required("imported", BigInteger),
    required("duplicates", BigInteger),
    required("experiment_id", Integer),
    required("rows_per_move", Integer),
    required("state", Key),
    # The offer of the rows that name none.
    Column("arm_set", LargeBinary),
    PrimaryKeyConstraint("experiment_id", "import_id", name="imports_pk"),
)

# Their rows, until they move into the log.
staged_rows = Table(
    "staged_rows",
    metadata,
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
    *of_choice(),
    Column("metrics", Text),
    Column("weight", Double),
    # True once an erasure has blanked it.
    Column("erased", Boolean),
    PrimaryKeyConstraint("experiment_id", "import_id", "rank", "line", name="staged_rows_in_order"),
)

# The units and decisions that were erased during an upload, whose rows may be still to come.
import_erasures = Table(
    "import_erasures",
    metadata,
    required("import_id", BigInteger),
    required("experiment_id", Integer),
    required("digest", LargeBinary),
    PrimaryKeyConstraint("experiment_id", "import_id", "digest", name="import_erasures_pk"),
)
