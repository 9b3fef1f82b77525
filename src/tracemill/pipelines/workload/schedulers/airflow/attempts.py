"""`runs`, and `attempts`: every try of their tasks, whether over, under way or still to come."""

from tracemill.pipelines.workload.reading import Reading

# Of an id's parts, only a run's name can hold a slash.
_RUNS = """
    create table runs as
    select row_number() over () as run, *,
           dag_id || '/' || replace(replace(run_id, '%', '%25'), '/', '%2F') as run_row_id,
           state in ('success', 'failed') as has_ended
    from (select id, dag_id, run_id, run_type, coalesce(state, 'none') as state, queued_at, start_date, end_date,
                 clear_number, dag_hash,
                 case when run_type = 'scheduled' then coalesce(run_after, data_interval_end, logical_date)
                      when run_type <> 'backfill' then run_after end as due_at
          from dag_run
          union all by name
          select dag_id, run_id, 'scheduled' as run_type, 'planned' as state, due_at, version as planned_version
          from planned_runs)"""

# Where a task's own version is gone, the newest stands in.
_INSTANCES = """
    create table instances as
    select run, t.task_id as name, map_index, try_number, t.state, operator, queued_dttm, t.start_date, t.end_date,
           coalesce(own.version, newest.version) as version, own.version is null as version_is_lost
    from task_instance t
    join runs using (dag_id, run_id)
    left join defined_dags own on own.version = coalesce(dag_version_id, dag_hash) and own.dag_id = t.dag_id
    left join newest_versions newest on newest.dag_id = t.dag_id
    union all by name
    select run, name, -1 as map_index, 0 as try_number, state, operator, version, false as version_is_lost
    from runs join defined_tasks on version = planned_version"""

# Try 0 is what clearing leaves of a task that never ran.
_CLOSED_TRIES = """
    create table closed_tries as
    with recorded as (
        select run, task_id as name, map_index, try_number, h.state, operator, queued_dttm, h.start_date, h.end_date
        from task_instance_history h join runs using (dag_id, run_id)
        where try_number > 0)
    from recorded
    union all
    select run, name, map_index, try_number, 'failed', operator, queued_dttm, start_date, end_date
    from instances anti join recorded using (run, name, map_index, try_number)
    where state = 'up_for_retry' and try_number > 0"""

# A rescheduled sensor's own start is that of its last check.
_FIRST_CHECKS = """
    create table first_checks as
    select run, task_id as name, map_index, try_number, min(checks.start_date) as first_check
    from (select dag_id, run_id, task_id, map_index, try_number, start_date from task_reschedule
          union all
          select t.dag_id, t.run_id, t.task_id, t.map_index, t.try_number, r.start_date
          from task_reschedule r join task_instance t on t.id = r.ti_id) checks
    join runs using (dag_id, run_id)
    group by all"""

# Between two tries, a task's row still has the number and times of the one before.
_TRIES = """
    create temp view tries as
    with latest as (
        select i.*, try_number > 0 and (closed.run is not null or i.state is null or {uncounted}) as is_between
        from instances i left join closed_tries closed using (run, name, map_index, try_number))
    select run, name, map_index, greatest(try_number + is_between::int, 1) as attempt, true as is_latest,
           coalesce(state, 'none') as state, operator, version, version_is_lost,
           case when not is_between and state <> 'scheduled' then queued_dttm end as queued_at,
           case when not is_between and try_number > 0 then start_date end as start_date,
           case when not is_between then end_date end as end_date
    from latest
    union all
    select run, name, map_index, c.try_number, false, c.state, c.operator, version, version_is_lost,
           c.queued_dttm, c.start_date, c.end_date
    from closed_tries c join instances i using (run, name, map_index)
    where c.try_number <= i.try_number"""
# Before 2.10, a try was counted only while it ran.
_UNCOUNTED = "i.state in ('scheduled', 'queued', 'deferred', 'up_for_reschedule')"

# A mapped task is one row with index -1 until Airflow makes that its index 0, so the two share an id.
_ATTEMPTS = """
    create table attempts as
    with timed as (
        select t.*, run_row_id, has_ended, first.run is not null as is_replaced,
               -- A try that has not started yet, or never did, may show the times of the one before.
               coalesce(t.start_date <= b.start_date, false)
                   or (t.state in ('scheduled', 'queued') and t.end_date is not null) as is_stale,
               least(first_check, case when not is_stale then t.start_date end) as started_at,
               t.state in ('success', 'failed', 'skipped', 'upstream_failed', 'removed') as is_final
        from tries t
        join runs using (run)
        left join closed_tries b
            on (b.run, b.name, b.map_index, b.try_number) = (t.run, t.name, t.map_index, attempt - 1)
        left join first_checks c on (c.run, c.name, c.map_index, c.try_number) = (t.run, t.name, t.map_index, attempt)
        left join (select run, name, -1 as map_index from instances where map_index = 0) first
            on (first.run, first.name, first.map_index) = (t.run, t.name, t.map_index))
    select run, name, map_index, attempt, is_latest, operator, version, version_is_lost, state,
           run_row_id || '/' || name || case when map_index > 0 or is_replaced then '[' || map_index || ']' else '' end
               || '#' || attempt as task_id,
           case when state = 'success' then 'ok'
                when state in ('failed', 'running', 'planned') then state
                when is_final then 'skipped'
                when has_ended then case when started_at is null then 'skipped' else 'unknown' end
                when state = 'awaiting_input' then 'blocked'
                when started_at is null then 'waiting'
                else 'running' end as status,
           least(queued_at, started_at) as activated_at, started_at,
           case when is_final then end_date end as ended_at
    from timed"""

# Airflow drops a sensor's checks when its next try begins. The start that an earlier load saw is kept.
_KEEP_STARTS = """
    update attempts a set started_at = seen.started_at, activated_at = seen.activated_at
    from (select p.task_id, p.activated_at, p.started_at, p.ended_at
          from (from {previous}) p semi join (from attempts where not is_latest) using (task_id)) seen
    where a.task_id = seen.task_id and seen.started_at < a.started_at and coalesce(seen.ended_at = a.ended_at, true)"""


def derive(reading: Reading, *, keeps_tries: bool) -> None:
    tries = _TRIES.format(uncounted="false" if keeps_tries else _UNCOUNTED)
    keep_starts = _KEEP_STARTS.format(previous=reading.previous)
    for statement in (_RUNS, _INSTANCES, _CLOSED_TRIES, _FIRST_CHECKS, tries, _ATTEMPTS, keep_starts):
        reading.db.execute(statement)
    reading.db.execute("drop view tries; drop table instances")
