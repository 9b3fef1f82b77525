"""Automic's history on PostgreSQL, beside a plain extract of its tables; and a delta on a tenfold history."""

from importlib.resources import files
from pathlib import Path

from benchmarks.harness import Contender, agree, answer, first_run, measure, project, race, target, tracemill
from tests.servers import Database, postgres_server

TABLES = ("ah", "ajppa", "eh", "ejppa", "oh", "jpp", "jppa", "fh", "fe")
DEFINITIONS, RUNS_A_WORKFLOW, RESTART_EVERY, DELTA_RUNS = 200, 10, 20, 10_000

# Each workflow has nine jobs in six stages, on the lines 2 to 10. A stage waits for all of the one before.
_DEFINE = f"""
    create table stage (line, stage) as
    values (1, 0), (2, 1), (3, 2), (4, 2), (5, 2), (6, 3), (7, 4), (8, 4), (9, 5), (10, 6), (11, 7);

    insert into oh (oh_idnr, oh_client, oh_name, oh_otype, oh_deleteflag, oh_ert)
    select d * 10 + j, 100, format('FLOW_%s.STEP_%s', d, j), case j when 0 then 'JOBP' else 'JOBS' end, 0, 60
    from generate_series(1, {DEFINITIONS}) d, generate_series(0, 9) j;

    insert into jpp (jpp_oh_idnr, jpp_lnr, jpp_otype, jpp_object, jpp_active)
    select oh_idnr / 10 * 10, oh_idnr % 10 + 1, oh_otype, oh_name, 1 from oh where oh_otype = 'JOBS';

    insert into jppa
    select oh_idnr, later.line, earlier.line, earlier.line, 'ANY_OK'
    from oh, stage later join stage earlier on earlier.stage = later.stage - 1 where oh_otype = 'JOBP'"""


def _insert(first: int, last: int) -> str:
    """Workflows that start a minute apart. In some, line 9 fails and is restarted, and line 10 does not run."""
    return f"""
        insert into ah
        select w * 10 + j, 100, oh_idnr, oh_name, oh_otype, case when restarts and j = 8 then 1800 else 1900 end,
            case j when 0 then 0 else w * 10 end, case j when 0 then 0 else step + 1 end,
            case when step < j then w * 10 + step else 0 end, began, began,
            began + interval '1 second' * case j when 0 then 700 else 40 + (w * 7 + j * 5) % 47 end
        from generate_series({first}, {last}) w
        cross join generate_series(0, 9) j
        join stage on line = j + 1
        cross join lateral (select w % {RESTART_EVERY} = 0 as restarts) chance
        cross join lateral (
            select case when restarts and j = 9 then 8 else j end as step,
                timestamp '2024-01-01' + interval '1 second' * (w * 60 + stage * 100) as began
        ) place
        join oh on oh_idnr = (w % {DEFINITIONS} + 1) * 10 + step
        order by 1;

        insert into ajppa
        select w * 10, jppa_jpp_lnr, jppa_lnr, jppa_prelnr, jppa_when
        from generate_series({first}, {last}) w, jppa where jppa_oh_idnr = 10 order by 1, 2, 3"""


def run(scale: float) -> None:
    runs = int(1_000_000 * scale)
    with postgres_server() as server, server.database() as small, server.database() as large:
        short, long = _history("workload-small", small, runs // 10), _history("workload-large", large, runs)
        plain = project(
            "workload-plain",
            f"""
            sources: {{engine: {{type: sql, url: "{large.url}"}}}}
            pipelines: {{raw: {{type: extract, source: engine, tables: {{{": {}, ".join(TABLES)}: {{}}}}}}}}
            """,
        )
        ours, extract = race({f"workload, {runs:,} runs": first_run(long), "a plain extract": first_run(plain)})
        agree("extracted runs", answer(plain, "select count(*) from raw.ah"), [_workflows(large) * RUNS_A_WORKFLOW])
        _check(long, large)
        target("time against a plain extract", ours.seconds / extract.seconds, at_most=4)

        measure(tracemill(short, "run"))
        added = max(int(DELTA_RUNS * scale) // RUNS_A_WORKFLOW, 1)
        on_short, on_long = race(
            {
                f"{added * RUNS_A_WORKFLOW:,} more on {runs // 10:,} runs": _delta(short, small, added),
                f"{added * RUNS_A_WORKFLOW:,} more on {runs:,} runs": _delta(long, large, added),
            }
        )
        _check(short, small)
        _check(long, large)
        target("time of a delta on ten times the history", on_long.seconds / on_short.seconds, at_most=1.5)


def _history(name: str, database: Database, runs: int) -> Path:
    schema = files("tracemill.demo").joinpath("automic.sql").read_text()
    database.execute(schema.replace("create table", "create unlogged table"))
    database.execute(f"{_DEFINE}; analyze; {_insert(1, runs // RUNS_A_WORKFLOW)}")
    database.execute("vacuum analyze")
    return project(
        name,
        f"""
        sources: {{engine: {{type: sql, url: "{database.url}"}}}}
        pipelines: {{batch: {{type: workload, source: engine, system: automic}}}}
        """,
    )


def _workflows(database: Database) -> int:
    return database.execute("select max(ah_idnr) from ah")[0][0] // RUNS_A_WORKFLOW


def _delta(folder: Path, database: Database, workflows: int) -> Contender:
    def add() -> None:
        last = _workflows(database)
        database.execute(f"{_insert(last + 1, last + workflows)}; analyze ah, ajppa")

    return Contender(tracemill(folder, "run"), add)


def _check(folder: Path, database: Database) -> None:
    """A restart costs its workflow one dependency of eleven, and one of the six tasks on its critical path."""
    workflows = _workflows(database)
    restarts = workflows // RESTART_EVERY
    ((seconds,),) = database.execute("select extract(epoch from sum(ah_timestamp4 - ah_timestamp2))::bigint from ah")
    found = answer(
        folder,
        """select count(*) as runs, count(*) filter (attempt = 2) as restarts, sum(runtime_seconds)::bigint as seconds,
            count(*) filter (role = 'single' and on_critical_path) as critical, (select count(*) from batch.dep) as deps
        from batch.con""",
    )
    expected = [workflows * RUNS_A_WORKFLOW, restarts, seconds, 6 * workflows - restarts, 11 * workflows - restarts]
    agree("runs, restarts, seconds, critical tasks and dependencies", found, expected)
