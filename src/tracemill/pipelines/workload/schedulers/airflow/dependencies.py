"""`airflow_deps`: a DAG's own edges, and what sensors, triggers and assets make one DAG's run wait for in another."""

from tracemill.pipelines.workload.reading import Reading

# A task follows the edges of the version that it ran with. In a mapped group, it waits only for its own index.
_EXPLICIT = """
    create temp view explicit_deps as
    with latest as not materialized (from attempts where is_latest),
    waits as not materialized (
        select run, upstream as name, map_index, by_index and map_index >= 0 as by_index,
               task_id as to_id, trigger_rule as condition, version_is_lost as inferred
        from latest join defined_edges using (version, name))
    select task_id as from_id, to_id, condition, inferred from waits join latest using (run, name) where not by_index
    union all
    select task_id, to_id, condition, inferred from waits join latest using (run, name, map_index) where by_index"""

# A value is JSON, as text or as bytes. A pickled one is neither, and is never opened.
_NAMED_RUNS = """
    create table named_runs as
    with parsed as (select *, try({text}::json) as named from xcom)
    select dag_id, run_id, task_id as name, map_index, if(key = 'trigger_run_id', 'trigger', 'sensor') as kind,
           unnest(if(json_type(named) = 'ARRAY', named ->> '$[*]', [named ->> '$'])) as other_run
    from parsed
    where json_type(named) in ('ARRAY', 'VARCHAR')"""

_TRIGGERS = """
    create table triggers as
    select distinct dag_id, name, other_dag
    from defined_links join defined_dags using (version) where kind = 'trigger'"""

# What can stand at the far end: rows of this load, and those that earlier loads have of other runs.
# A run's row has its DAG's name.
_LINKED = """
    create table linked as
    with wanted as (
        select other_dag as workflow, unnest([other_dag, other_name]) as name from defined_links where kind = 'sensor'
        union select dag_id, name from triggers
        union select source_dag_id, source_task_id from asset_event)
    select workflow as dag_id, workflow_run as run_id, name, coalesce(instance, -1) as map_index, task_id, type, due_at,
           started_at, ended_at, parent_id is null as is_run
    from (from airflow_tasks semi join wanted using (workflow, name)
          union all by name
          from (from {previous})
          semi join wanted using (workflow, name)
          anti join runs on (workflow, workflow_run) = (dag_id, run_id)
          where phase <> 'planned')
    where is_latest"""

# A sensor's `execution_delta` is not serialized. Unless it names its runs, it is taken to wait for the last one due
# by then: a scheduled one, if the other DAG has any.
_SENSED = """
    create temp view sensed as
    with sensors as (
        select dag_id, run_id, name, map_index, kind, a.task_id as to_id, other_dag, other_name, run_rows.due_at
        from attempts a
        join defined_links using (version, name)
        join runs using (run)
        join (select run, due_at from run_rows) run_rows using (run)
        where is_latest and kind = 'sensor'),
    candidates as (
        select dag_id as other_dag, run_id as other_run, due_at from linked where is_run
        qualify type = 'scheduled run' or not bool_or(type = 'scheduled run') over (partition by dag_id)),
    awaited as (
        select to_id, other_dag, other_run, other_name, false as inferred
        from sensors join named_runs using (dag_id, run_id, name, map_index, kind)
        union all
        select to_id, other_dag, other_run, other_name, true
        from (from sensors anti join named_runs using (dag_id, run_id, name, map_index, kind))
        asof join candidates using (other_dag, due_at))
    select task_id as from_id, to_id, 'sensor' as condition, inferred
    from awaited join linked
        on (dag_id, run_id) = (other_dag, other_run) and if(is_run, null, name) is not distinct from other_name"""

# A trigger that names no run is taken to have made the runs that fell due while it ran, unless those are scheduled.
_TRIGGERED = """
    create temp view triggered as
    with triggering as (
        select dag_id, run_id, name, map_index, 'trigger' as kind, task_id as from_id, other_dag, started_at, ended_at
        from linked join triggers using (dag_id, name) where not is_run),
    made as (
        select dag_id as other_dag, run_id as other_run, task_id as to_id, run_type, run_rows.due_at
        from run_rows join runs using (run)),
    named as (
        select from_id, to_id
        from triggering join named_runs using (dag_id, run_id, name, map_index, kind)
        join made using (other_dag, other_run))
    select from_id, to_id, 'trigger' as condition, false as inferred from named
    union all
    select from_id, to_id, 'trigger', true
    from (from made anti join named using (to_id) where run_type in ('manual', 'operator_triggered')) made
    asof join (from triggering anti join named_runs using (dag_id, run_id, name, map_index, kind)) unnamed
        on made.other_dag = unnamed.other_dag and due_at >= started_at
    where due_at <= ended_at"""

_FED = """
    create temp view fed as
    select task_id as from_id, run_row_id as to_id, 'asset' as condition, false as inferred
    from dagrun_asset_event
    join runs on runs.id = dag_run_id::bigint
    join asset_event on asset_event.id = event_id
    join linked on (linked.dag_id, linked.run_id, name, map_index)
                 = (source_dag_id, source_run_id, source_task_id, source_map_index)
    where not is_run"""

_DEPS = """
    create temp view airflow_deps as
    select *, 'explicit' as kind from explicit_deps
    union all
    select distinct *, 'external' from (from sensed union all from triggered union all from fed)"""


def derive(reading: Reading) -> None:
    is_binary = reading.db.sql("select value from xcom").types == ["blob"]
    named_runs = _NAMED_RUNS.format(text="decode(value)" if is_binary else "value")
    linked = _LINKED.format(previous=reading.previous)
    for statement in (_EXPLICIT, named_runs, _TRIGGERS, linked, _SENSED, _TRIGGERED, _FED, _DEPS):
        reading.db.execute(statement)
