"""An extract's progress names the table that it is waiting for."""

import threading
import time

import psycopg

from tracemill.cli import progress


def test_progress_names_a_table_while_it_is_locked(scratch, postgres, monkeypatch, capsys):
    postgres.execute("create table orders as select 1 as id; create table prices as select 1 as id")
    scratch.configure(f"""
        sources: {{db: {{type: sql, url: '{postgres.url}'}}}}
        pipelines: {{raw: {{type: extract, source: db, tables: {{orders: {{}}, prices: {{}}}}}}}}
    """)
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.01)
    with psycopg.connect(postgres.url) as other:
        other.execute("lock table prices")
        run = threading.Thread(target=scratch.run, kwargs={"observer": progress.Lines(timings=False)})
        run.start()
        printed, told, give_up = "", {}, time.monotonic() + 60
        with scratch.open() as project:
            while not (told.get("table") == "raw.prices" and "raw.prices" in printed) and time.monotonic() < give_up:
                run.join(0.05)
                printed += capsys.readouterr().err
                told = project.store.holder("raw").progress if _waits(other) else {}
    run.join()
    assert (told["table"], told["rows"], printed.splitlines()[-1]) == ("raw.prices", 0, "raw.prices: 0 rows")
    assert scratch.rows("from raw.prices") == [(1,)]


def _waits(connection):
    return connection.execute("select 1 from pg_locks where not granted").fetchone()
