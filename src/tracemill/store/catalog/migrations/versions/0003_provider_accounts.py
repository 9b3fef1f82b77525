"""A user may sign in through an OpenID provider, which knows them by a subject."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("accounts", sa.Column("issuer", sa.Text))
    op.add_column("accounts", sa.Column("subject", sa.Text))
