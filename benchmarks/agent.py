"""PostgreSQL to tables through an agent, beside the same extraction made directly."""

from benchmarks import orders
from benchmarks.harness import WORK, Contender, agree, answer, empty, race, target, tracemill
from tests.agent.processes import Agent
from tests.scratch import Scratch
from tests.servers import postgres_server
from tests.serving import Server


def run(scale: float) -> None:
    """The database, the agent, the server and the run share this machine. The megabytes are the run's alone."""
    rows = int(3_000_000 * scale)
    with postgres_server() as database:
        database.execute(f"{orders.CREATE}; {orders.insert(1, rows)}")
        database.execute("vacuum analyze orders")
        direct, folder = orders.extracting("direct", database), empty(WORK / "agent")
        remote = Scratch(folder / "project")
        remote.configure("""
            sources: {erp: {type: agent, agent: plant-1}}
            pipelines: {raw: {type: extract, source: erp, tables: {orders: {cursor: changed_at}}}}
        """)
        sources = {"erp": {"type": "sql", "url": database.url}}
        with Server(remote) as server, Agent(folder / "agent", server, sources=sources, poll_seconds=5):
            # Emptying the project would remove the agent's client, so both reload with --full.
            through, directly = race(
                {
                    f"through an agent, {rows:,} rows": Contender(tracemill(remote.folder, "run", "--full")),
                    "directly": Contender(tracemill(direct, "run", "--full")),
                }
            )
        totals = "select count(*) as n, sum(amount * 100)::bigint as cents from {}orders"
        expected = list(database.execute(totals.format(""))[0])
        agree("rows and amounts", answer(remote.folder, totals.format("raw.")), expected)
        target("time through an agent against the direct time", through.seconds / directly.seconds, at_most=1.5)
    empty(direct)
    empty(folder)
