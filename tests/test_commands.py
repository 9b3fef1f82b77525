import json
import subprocess
import sys
from decimal import Decimal

import pytest

from tracemill.errors import QueryError


@pytest.fixture
def shop(scratch):
    scratch.execute("""
        create table orders (id integer primary key, step text, at timestamp);
        insert into orders values (1, 'Create', '2024-01-01 10:00')""")
    scratch.configure("""
        sources: {erp: {type: sql, url: "sqlite:///source.db"}}
        pipelines:
          raw: {type: extract, source: erp, tables: {orders: {cursor: at}}}
          flow: {type: eventlog, events: [{table: raw.orders, case: id, activity: step, time: at}]}
    """)
    return scratch


def test_help_imports_nothing_heavy():
    script = "import sys, tracemill.cli; print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in imported
    assert {"duckdb", "pyarrow", "sqlalchemy", "pydantic", "deltalake", "rich"}.isdisjoint(imported)


def test_a_days_work(shop):
    assert shop.cli("check").stdout == "raw: ok\nflow: ok\n"
    assert "step" in shop.cli("discover", "erp", "ord").stdout
    assert "publish" in shop.cli("run", "--timings").stdout
    shop.execute("insert into orders values (2, 'Create', '2024-01-02 10:00')")
    shop.run()
    assert "flow: delta run succeeded" in shop.cli("rollback", "raw").stdout
    assert "rolled back" in shop.cli("runs", "raw").stdout
    assert shop.cli("status").stdout.splitlines()[2].split()[:2] == ["raw", "extract"]
    assert "MB freed" in shop.cli("clean").stdout
    assert shop.cli("export", "flow", "map.svg").stderr == ""
    assert "Create" in (shop.folder / "map.svg").read_text()


def test_a_failure_holds_back_only_what_reads_it(shop):
    settings = shop.folder / "tracemill.yaml"
    other = "  other: {type: extract, source: erp, tables: {orders: }}\n"
    settings.write_text(settings.read_text().replace("cursor: at", "from: odres") + other)
    done = shop.cli("run", status=1)
    assert "Did you mean 'orders'" in done.stderr and "flow: skipped" in done.stdout
    assert shop.rows("select pipeline, status from meta.runs") == [("raw", "failed"), ("other", "succeeded")]
    assert "odres" in shop.cli("check", status=2).stderr
    assert "Did you mean 'raw'" in shop.cli("run", "rwa", status=2).stderr


def test_json_keeps_every_digit(shop):
    query = """select 123456789012345678901234.5::decimal(30,2) d, -0.5::decimal(1,1) h, 9007199254740993 n,
        'nan'::double f, timestamptz '2024-01-01 10:00+02' t, ['a'] l, null x, 'ü"' s"""
    assert json.loads(shop.cli("sql", query, "--format", "json").stdout, parse_float=Decimal) == [
        {
            "d": Decimal("123456789012345678901234.50"), "h": Decimal("-0.5"), "n": 9007199254740993, "f": "nan",
            "t": "2024-01-01T08:00:00+00:00", "l": ["a"], "x": None, "s": 'ü"',
        }
    ]  # fmt: skip


def test_a_table_shows_control_characters_as_text(shop):
    shown = shop.cli("sql", "select chr(27) || '[2J' as text, 12 as n, now() as t").stdout
    assert shown.splitlines()[2].startswith("\\x1b[2J  12  20")


def test_a_table_shows_numbers_as_sql_writes_them(shop):
    shown = shop.cli("sql", "select 0::decimal(12,8) d, 0.1::float f, 7 as number").stdout
    assert shown.splitlines()[2] == "0.00000000  0.1       7"


@pytest.mark.parametrize(
    "query",
    [
        "delete from raw.orders",
        "select 1; select 2",
        "with x as (copy (select 1) to '{}/x.parquet') from x",
        "from query('with x as (copy (select 1) to ''{}/x.parquet'') from x')",
        "with x as (copy (select 1) to '{}/x.parquet') pivot raw.orders on step",
        "from read_text('{}/../../../../tracemill.yaml')",
    ],
)
def test_sql_only_reads_published_tables(shop, query):
    shop.run()
    with pytest.raises(QueryError):
        shop.rows(query.format(shop.table_folder("raw.orders")))
    assert "x.parquet" not in shop.data_files("raw.orders")


def test_sql_can_pivot_and_list(shop):
    shop.run()
    assert shop.rows("pivot raw.orders on step using count(*) group by id") == [(1, 1)]
    assert "edges" in shop.column("select table_name from information_schema.tables")
