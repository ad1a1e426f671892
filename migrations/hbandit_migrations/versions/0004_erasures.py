"""What lets an erasure reach snapshots, and imports that are under way."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, PrimaryKeyConstraint

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("log_heads", Column("erased", BigInteger, nullable=False, server_default="0"))
    # Any earlier correction may have been an erasure.
    op.execute("UPDATE log_heads SET erased = corrected WHERE corrected > 0")
    op.add_column("staged_rows", Column("erased", Boolean))
    op.create_table(
        "import_erasures",
        Column("import_id", BigInteger, nullable=False),
        Column("experiment_id", Integer, nullable=False),
        Column("digest", LargeBinary, nullable=False),
        PrimaryKeyConstraint("experiment_id", "import_id", "digest", name="import_erasures_pk"),
    )
