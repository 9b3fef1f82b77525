from contextlib import closing

import pytest

from tests.sources.sql_support import load, read
from tracemill.errors import SourceError
from tracemill.sources.conditions import Verbatim
from tracemill.sources.sql.generic import Generic
from tracemill.sources.sql.urls import resolve


def test_a_where_cannot_write(postgres, mariadb):
    postgres.execute("create table t as select 1 id")
    postgres.execute("create function wipe() returns int language sql as 'delete from t; select 1'")
    mariadb.execute("create table t (id int); insert into t values (1); create table u (id int)")
    mariadb.execute("create function wipe() returns int begin delete from u; return 1; end")
    for database in (postgres, mariadb):
        with pytest.raises(SourceError, match=r"(?i)read.only"):
            load(database, "t", Verbatim("wipe() = 1"))
    with closing(Generic(resolve(postgres.url))) as source, pytest.raises(SourceError, match="read-only"):
        read(source, "t", Verbatim("wipe() = 1"))
