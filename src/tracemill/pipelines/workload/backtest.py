"""Forecasts past runs as of their start, and compares the error with that of "same as last time".

Even a run's tasks are not known beforehand, given branches and mapped tasks, so those of the run before stand in.
"""

import pyarrow as pa

from tracemill import duck
from tracemill.pipelines.workload import forecast, graph, runtimes
from tracemill.pipelines.workload.adapter import DEPS, TASKS
from tracemill.store.snapshot import Snapshot

_TRIALS = """
    create temp table _trials as
    with runs as materialized (
        select n, client, workflow, node.started_at, node.ended_at,
            epoch(node.ended_at) - epoch(node.started_at) as seconds
        from _nodes node join _tasks t on t.rowid = n
        where depth = 0 and status = 'ok' and attempt = 1 and node.ended_at >= node.started_at
    )
    select own.* exclude (ended_at), last.n as model, last.seconds as naive_seconds
    from runs own asof join runs last
        on last.client is not distinct from own.client and last.workflow = own.workflow
        and last.ended_at < own.started_at
    qualify row_number() over (partition by own.client, own.workflow order by own.started_at desc, own.n) <= {runs}
"""
_COPIES = f"""
    create temp table _copies as
    with samples as materialized (
        select *, row_number() over (partition by definition order by ended_at, task_id) as rank
        from ({runtimes.measured(runtimes.SUCCESSES)})
    ),
    copies as materialized (
        select row_number() over (order by trial.n, node.n) as copy, trial.n as trial, trial.started_at as known_at,
            node.n, parent, has_children, definition
        from _trials trial join _nodes node on root = model join _tasks t on t.rowid = node.n
        where node.is_latest
    ),
    known as (
        select copy, copies.definition, unnest(range(rank, rank - {runtimes.RUNS_COUNTED}, -1)) as rank
        from copies asof join (select definition, ended_at, max(rank) as rank from samples group by all) last
            on last.definition = copies.definition and last.ended_at < known_at
    )
    from copies
    left join (select copy, {runtimes.FIGURES} from known join samples using (definition, rank) group by copy)
        using (copy)
"""
_TASKS = f"""
    select own.copy as n, up.copy as parent, own.has_children, seconds, coalesce(own.wait_seconds, 0) as wait_seconds,
        if(own.parent is null, 0.0::double, null) as started_at
    from (select *, {forecast.SECONDS} from _copies) own
    left join _copies up on up.trial = own.trial and up.n = own.parent
"""
_EDGES = """
    select a.copy, b.copy, is_external
    from _edges join _copies a on a.n = source join _copies b on b.n = target and b.trial = a.trial
"""
_ERRORS = """
    select client, workflow, count(*) as runs, round(median(seconds), 1) as median_seconds,
        round(avg(abs(ends[2] - seconds)), 1) as forecast_error_seconds,
        round(avg(abs(naive_seconds - seconds)), 1) as naive_error_seconds,
        round(avg((seconds between ends[1] - 0.001 and ends[3] + 0.001)::integer), 2) as share_in_range
    from _trials join _copies on trial = _trials.n and parent is null join _played using (copy)
    group by all order by all
"""


def backtest(pipeline: str, published: Snapshot, runs: int) -> pa.Table:
    con, dep = (published.scan(published.find(pipeline, table)) for table in ("con", "dep"))
    with published.reading() as db:
        db.execute(f"create temp table _tasks as select {duck.names(TASKS)} from {con}")
        db.execute(f"create temp table _deps as select {duck.names(DEPS)} from {dep}")
        graph.build(db, con, warn=lambda _: None)  # The load has warned already.
        db.execute(_TRIALS.format(runs=int(runs)))
        db.execute(_COPIES)
        ends = forecast.play(db, _TASKS, _EDGES, now=0).ends
        played = {"copy": pa.array(ends, pa.int64()), "ends": pa.array(ends.values(), pa.list_(pa.float64()))}
        db.register("_played", pa.table(played))
        return db.sql(_ERRORS).to_arrow_table()
