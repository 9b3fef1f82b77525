"""Puts the changed cases, once they are ordered, together with the published cases that did not change."""

from collections.abc import Mapping

from tracemill.duck import quote_identifier
from tracemill.pipelines.eventlog import summaries
from tracemill.pipelines.eventlog.delta.changes import CHANGED_CASES
from tracemill.store.runs.run import Run
from tracemill.store.tables.staging import Matching, StagedTable


def with_unchanged_results(
    run: Run, suffix: str, results: Mapping[str, str], published_as: Mapping[str, str]
) -> dict[str, str]:
    """Returns what follows FROM to read each result for all cases, given that for the changed ones.

    A result has `case_id` and figures. `published_as` names the column of `cases` that holds each figure.
    """
    merged = {}
    for name, rows in results.items():
        run.db.execute(f"create or replace temp table _changed_{name} as from {rows}")
        shape = run.db.table(f"_changed_{name}")
        # A figure may be stored in another type, and later measures must see the same one as in a full build.
        columns = ", ".join(
            f"{quote_identifier(published_as.get(column, column))}::{kind}"
            for column, kind in zip(shape.columns, shape.types, strict=True)
        )
        merged[name] = f"(from _changed_{name} union all select {columns} from {_unchanged_cases(run, suffix)})"
    return merged


def with_unchanged_cases(run: Run, suffix: str, events: StagedTable, since: int | None) -> None:
    """Drops the changed cases' published events, and extends `_events`, `_cases` and `_paths` to the whole log."""
    db = run.db
    db.execute(f"""
        create or replace temp table _known_paths as
        select variant_id, {summaries.STEPS_OF_A_VARIANT} as steps, len(activities) as event_count, activities
        from {run.published.scan((run.pipeline, f"variants{suffix}"))};

        create or replace temp table _new_paths as from _paths anti join _known_paths using (steps, event_count);

        create or replace temp table _merged_cases as
        select * replace (steps::hugeint as steps) from _cases
        union all
        select case_id, started_at, ended_at, duration_seconds, event_count, steps
        from {_unchanged_cases(run, suffix)} join (select variant_id, steps from _known_paths) using (variant_id)""")
    if since is not None:
        # The files' bounds are times, so those tell which files to rewrite.
        db.execute(f"""
            create or replace temp table _replaced as select distinct case_id, time from {events.old_rows}
            where time >= make_timestamptz({since}) and case_id in (from {CHANGED_CASES})""")
        events.supersede(Matching(("case_id", "time"), "from _replaced"))
    db.execute(f"""
        create or replace temp view _events as from {events.all_rows};
        create or replace temp view _cases as from _merged_cases;
        create or replace temp view _paths as
        select steps, event_count, activities from _known_paths union all from _new_paths""")


def _unchanged_cases(run: Run, suffix: str) -> str:
    return f"(from {run.published.scan((run.pipeline, f'cases{suffix}'))} anti join {CHANGED_CASES} using (case_id))"
