"""A delta of 10,000 rows with recent keys, half of them new, on a history and on one ten times as large."""

from benchmarks import orders
from benchmarks.harness import Contender, agree, answer, measure, race, target, tracemill
from tests.servers import Database, postgres_server


def run(scale: float) -> None:
    with postgres_server() as server, server.database() as small, server.database() as large:
        rows = int(1_000_000 * scale)
        short, long = race(
            {
                f"on {rows:,} rows": _delta("delta-small", small, rows),
                f"on {rows * 10:,} rows": _delta("delta-large", large, rows * 10),
            },
            repeats=5,
        )
    agree("rows written", ["wrote 10,001" in run.output for run in (short, long)], [True, True])
    target("time on ten times the history", long.seconds / short.seconds, at_most=1.5)


def _delta(name: str, database: Database, rows: int) -> Contender:
    database.execute(f"{orders.CREATE}; {orders.insert(1, rows)}; create index on orders (changed_at)")
    database.execute("vacuum analyze orders")
    project = orders.extracting(name, database)
    measure(tracemill(project, "run"))

    def change() -> None:
        ((last,),) = database.execute("select max(id) from orders")
        agree("rows", answer(project, "select count(*) from raw.orders"), [last])
        # The row at the watermark is left alone, and is read again with the rest.
        database.execute(f"""
            update orders set status = 'changed', changed_at = changed_at + interval '5000 seconds'
            where id between {last - 5000} and {last - 1};
            {orders.insert(last + 1, last + 5000)}""")

    return Contender(tracemill(project, "run"), change)
