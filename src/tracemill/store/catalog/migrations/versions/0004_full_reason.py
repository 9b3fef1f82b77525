"""A run that was asked for a delta says why it had to do all the work again."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("runs", sa.Column("full_reason", sa.Text))
