"""PostgreSQL to tables, beside ConnectorX and dlt."""

from benchmarks import orders
from benchmarks.harness import WORK, Contender, agree, answer, empty, first_run, peer, race, target
from tests.servers import postgres_server


def run(scale: float) -> None:
    rows, out = int(3_000_000 * scale), WORK / "out"
    with postgres_server() as database:
        database.execute(f"{orders.CREATE}; {orders.insert(1, rows)}")
        database.execute("vacuum analyze orders")
        project = orders.extracting("extraction", database)

        def other(script: str) -> Contender:
            return Contender(peer(script, database.url, out), lambda: empty(out))

        ours, connectorx, dlt = race(
            {
                f"tracemill, {rows:,} rows": first_run(project),
                "ConnectorX to Parquet, two partitions": other("connectorx_to_parquet.py"),
                "dlt with ConnectorX, its fastest backend": other("dlt_to_parquet.py"),
            }
        )
        totals = "select count(*) as n, sum(amount * 100)::bigint as cents from {}orders"
        agree("rows and amounts", answer(project, totals.format("raw.")), list(database.execute(totals.format(""))[0]))
        target("time against ConnectorX", ours.seconds / connectorx.seconds, at_most=1)
        target("speed against dlt's best", dlt.seconds / ours.seconds, at_least=1.7)
        target("megabytes", ours.megabytes, at_most=400)

        database.execute(orders.insert(rows + 1, rows * 10))
        database.execute("vacuum analyze orders")
        (tenfold,) = race({f"tracemill, {rows * 10:,} rows": first_run(project)}, repeats=1)
        agree("rows", answer(project, "select count(*) from raw.orders"), [rows * 10])
        target("megabytes at ten times the rows", tenfold.megabytes, at_most=400)
    empty(project)
