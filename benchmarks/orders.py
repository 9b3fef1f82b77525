"""A PostgreSQL table of 11 mixed columns, and a project that extracts it."""

from pathlib import Path

from benchmarks.harness import project
from tests.servers import Database

CREATE = """
    create unlogged table orders (
        id bigint primary key, vendor integer, company text, status text, note text, quantity integer,
        amount numeric(12,2), rate double precision, urgent boolean, ordered_on date, changed_at timestamp
    )"""


def insert(first: int, last: int) -> str:
    return f"""
        insert into orders
        select i, hashint8(i) & 8191, (1000 + i % 7 * 100)::text, (array['open', 'released', 'paid'])[1 + i % 3],
            md5(i::text), 1 + i % 500, (hashint8(i) & 16777215) / 100.0, (hashint8(-i) & 65535) / 977.0, i % 11 = 0,
            date '2020-01-01' + (i / 20000)::int, timestamp '2020-01-01' + i * interval '1 second'
        from generate_series({first}::bigint, {last}) i"""


def extracting(name: str, database: Database) -> Path:
    return project(
        name,
        f"""
        sources: {{erp: {{type: sql, url: "{database.url}"}}}}
        pipelines: {{raw: {{type: extract, source: erp, tables: {{orders: {{cursor: changed_at}}}}}}}}
        """,
    )
