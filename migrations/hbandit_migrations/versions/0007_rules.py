"""The accounts of rules. Earlier releases would ignore the rules, so this revision also fences them off."""

from alembic import op
from sqlalchemy import Column, Integer, PrimaryKeyConstraint, Text

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "books",
        Column("experiment_id", Integer, nullable=False),
        Column("accounts", Text, nullable=False),
        PrimaryKeyConstraint("experiment_id", name="books_pk"),
    )
