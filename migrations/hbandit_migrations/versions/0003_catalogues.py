"""Catalogues of arms."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, PrimaryKeyConstraint, Text

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "catalogue",
        Column("version", BigInteger, nullable=False),
        Column("experiment_id", Integer, nullable=False),
        Column("arm_id", Text().with_variant(Text(collation="C"), "postgresql"), nullable=False),
        Column("arm", LargeBinary),
        PrimaryKeyConstraint("experiment_id", "arm_id", name="catalogue_one_per_id"),
    )
    op.create_index("catalogue_by_version", "catalogue", ["experiment_id", "version"])
    op.create_table(
        "catalogue_heads",
        *(Column(name, BigInteger, nullable=False) for name in ("version", "size", "checksum")),
        Column("experiment_id", Integer, nullable=False),
        PrimaryKeyConstraint("experiment_id", name="catalogue_heads_pk"),
    )
