"""From an outcome's filters to ranked findings in words."""

import json
from collections.abc import Iterator, Sequence

import pyarrow as pa

from tracemill import duck
from tracemill.analysis.process import filters as f
from tracemill.analysis.process.causes.features import Feature, Mapping, Mask, Membership
from tracemill.analysis.process.causes.sampling import Sample
from tracemill.analysis.process.causes.search import Finding, search
from tracemill.analysis.process.descriptions import describe
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.process.selection import Selection
from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog.kpis.metadata import MODEL, TIME, activity_inputs

MOST_FINDINGS = 10
SCHEMA = pa.schema(
    {
        "finding": pa.string(),
        "filters": pa.string(),
        "case_count": pa.int64(),
        "rate": pa.float64(),
        "other_rate": pa.float64(),
        "excess_cases": pa.float64(),
    }
)
_NEARLY_ALL = 0.99
# It counts repeats, and so tells a repeated step by another name.
_REWORK = "column:rework_count"


def explain(
    selection: Selection, outcome: Sequence[f.Filter], ignore: Sequence[str], *, known_at_start: bool
) -> pa.Table:
    log = selection.log
    tests = [one for one in outcome if isinstance(one, f.CaseFilter)]
    if not tests or len(tests) < len(outcome):
        raise SettingsError(
            "An outcome is one or more filters that keep whole cases. Apply filters on events to the log beforehand."
        )
    population = comparable_cases(log, tests)
    excluded = frozenset().union(*(_inputs(log, one) for one in tests), *(_ignored(log, name) for name in ignore))

    def compute() -> pa.Table:
        with selection.reading("cases", "events", "variants") as db:
            among, has_outcome = selection.passes(population), selection.passes(tests)
            sample = Sample(db, log, among, has_outcome, excluded)
            if sample.outcome.all() or not sample.outcome.any():
                return SCHEMA.empty_table()
            features = [feature for feature in sample.features() if feature.known_at_start or not known_at_start]
            found = _about_steps(features, sample.outcome) if all(map(_is_a_step, tests)) else None
            findings = search(features, sample.outcome, MOST_FINDINGS) if found is None else found
            conditions = [f.parse_filters(one.filter(n) for one, n in finding.conditions) for finding in findings]
            rows = _counted(db, among, has_outcome, [selection.passes(filters) for filters in conditions])
        return pa.Table.from_pylist(list(_rows(log, conditions, population, rows)), SCHEMA)

    return selection.remembered(("explain", *(one.as_json() for one in tests), *ignore, known_at_start), compute)


def comparable_cases(log: PublishedLog, outcome: Sequence[f.Filter]) -> tuple[f.Filter, ...]:
    """Filters for the cases that could have had the outcome: those for which its checks and measures have a result."""
    found: list[Mapping] = []
    for one in outcome:
        if isinstance(one, f.Column) and (kpi := log.kpis.columns.get(name := log.column(one.column, one.of).name)):
            if kpi.kind == "check" and not one.negate and set(one.values or ()) <= {"met", "violated"}:
                found.append({"column": name, "values": ["met", "violated"]})
            elif kpi.kind == "measure" and one.is_range and log.has_empty_cells(log.column(name)):
                found.append({"column": name, "values": [None], "negate": True})
    return f.parse_filters(found)


def _inputs(log: PublishedLog, one: f.Filter) -> frozenset[str]:
    """What a filter's result is computed from."""
    inputs = activity_inputs(list(one.activities()))
    match one:
        case f.AnyOf():
            return inputs.union(*(_inputs(log, alternative) for alternative in one.any))
        case f.Column() if one.column.lower() == "activity":
            return activity_inputs([str(value) for value in one.values or ()])
        case f.Column() if MODEL in log.kpis.inputs(one.column):
            deviating = log.select(f"select distinct activity from {log.scan('deviations')}")[0].to_pylist()
            return log.kpis.inputs(one.column) | activity_inputs(deviating) | {_REWORK}
        case f.Column():
            return log.kpis.inputs(one.column)
        case f.Deviation():
            return activity_inputs(one.deviation) | {MODEL} | ({_REWORK} if one.kind in (None, "repeated") else set())
        case f.Succession():
            timed = {TIME} if (one.within, one.over) != (None, None) else set()
            return inputs.union(timed, *(log.kpis.inputs(column) for column in (one.same, one.different) if column))
    return inputs


def _ignored(log: PublishedLog, name: str) -> frozenset[str]:
    if name in log.values(log.column("activity")):
        return activity_inputs([name])
    return frozenset({f"column:{log.column(name).name.lower()}"})


def _is_a_step(one: f.Filter) -> bool:
    return isinstance(one, f.Has | f.Ends | f.Variant | f.Deviation)


def _about_steps(features: list[Feature], outcome: Mask) -> list[Finding]:
    """For an outcome such as "the loan was activated", whose other steps mostly tell how far the case got.

    What was known at the start comes first, and no later step counts as accounting for it.
    """
    early = search([feature for feature in features if feature.known_at_start], outcome, MOST_FINDINGS)
    later = [_without_prerequisites(feature, outcome) for feature in features if not feature.known_at_start]
    return [*early, *search([feature for feature in later if feature], outcome, MOST_FINDINGS // 2)][:MOST_FINDINGS]


def _without_prerequisites(feature: Feature, outcome: Mask) -> Feature | None:
    """Leaves out the steps that all or none of the outcome's cases take. Those are the outcome by another name."""
    if not isinstance(feature, Membership) or feature.subject != "activity":
        return feature
    _, hits = feature.counts(outcome | ~outcome, outcome)
    share = hits[: len(feature.filters)] / outcome.sum()
    return feature.only((share < _NEARLY_ALL) & (share > 1 - _NEARLY_ALL))


def _counted(db: duck.Connection, among: str, has_outcome: str, conditions: list[str]) -> list[tuple[int, int]]:
    """The number of cases, and of those with the outcome: first in all, then under each condition."""
    tests = ", ".join(f"{condition} as test{n}" for n, condition in enumerate(["true", *conditions]))
    counts = (f"count(*) filter (test{n}), count(*) filter (test{n} and __outcome)" for n in range(len(conditions) + 1))
    query = f"select {', '.join(counts)} from (select {has_outcome} as __outcome, {tests} from cases where {among})"
    (row,) = db.sql(query).fetchall()
    return list(zip(row[::2], row[1::2], strict=True))


def _rows(
    log: PublishedLog,
    conditions: list[tuple[f.Filter, ...]],
    population: Sequence[f.Filter],
    counts: list[tuple[int, int]],
) -> Iterator[dict[str, object]]:
    (total, total_hits), *own = counts
    for filters, (cases, hits) in zip(conditions, own, strict=True):
        if 0 < cases < total and (rate := hits / cases) > (other_rate := (total_hits - hits) / (total - cases)):
            yield {
                "finding": " and ".join(describe(one, log.kpis) for one in filters),
                "filters": json.dumps([one.as_mapping() for one in (*population, *filters)], ensure_ascii=False),
                "case_count": cases,
                "rate": rate,
                "other_rate": other_rate,
                "excess_cases": cases * (rate - other_rate),
            }
