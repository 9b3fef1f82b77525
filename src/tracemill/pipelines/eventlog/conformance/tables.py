"""Aligns a log's variants with its model, and joins the results to its cases.

`aligned_variants` knows nothing of cases or of other variants, so it can be given any part of a log.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from tracemill import duck
from tracemill.errors import SettingsError, suggestion
from tracemill.pipelines.eventlog.conformance.labels import LabelRow, folded
from tracemill.pipelines.eventlog.conformance.model import Alignment, Model
from tracemill.pipelines.eventlog.conformance.search import MAX_STATES, SearchLimitError
from tracemill.pipelines.eventlog.summaries import CASES
from tracemill.store.catalog.publications import INTERNAL
from tracemill.store.tables.staging import StagedTable

MAX_UNALIGNED_VARIANTS = 5
ALIGNED = f"{INTERNAL}aligned"
"""The alignments by their variants' activities, which outlast the ranks. The last three lists are the deviations."""

Staged = Callable[..., StagedTable]
"""Starts a table of the log, by its name and the columns of its key."""

_ADVICE = "List activities that repeat very often in `ignore`, or use a model with fewer parallel branches."
_BATCH_ROWS = 5_000
_MOST_NAMED = 10
_TEXT, _NUMBER = pa.string(), pa.int64()
_MODEL = pa.schema({"file": _TEXT, "text": _TEXT, "shortest_run": _NUMBER})
_LABELS = pa.schema(dict.fromkeys(LabelRow._fields, _TEXT))
_ALIGNED = pa.schema(
    {
        "activities": pa.list_(_TEXT),
        "deviation_count": _NUMBER,
        "fitness": pa.float64(),
        "path": pa.list_(_TEXT),
        "event_elements": pa.list_(_TEXT),
        "kinds": pa.list_(_TEXT),
        "seqs": pa.list_(_NUMBER),
        "elements": pa.list_(_TEXT),
    }
)


def aligned_variants(
    model: Model, variants: Iterable[Sequence[str]], closed_by: Sequence[str]
) -> Iterator[Alignment | None]:
    """Yields each variant's alignment, or None if it is past the search's limit. No result depends on another."""
    closing = set(closed_by)
    for activities in variants:
        try:
            yield model.align(activities, is_open=bool(closing) and closing.isdisjoint(activities))
        except SearchLimitError:
            yield None


def _stage_model(db: duck.Connection, model: Model, staged: Staged, warn: Callable[[str], None]) -> list[LabelRow]:
    """Stages the model, and how its labels match the activities of `_variants`. Returns the latter."""
    known = [name for (name,) in db.sql("select distinct unnest(activities) from _variants").fetchall()]
    labels = list(model.labels.rows(known))
    staged("model").write(_table([(model.settings.file, model.text, model.shortest_run)], _MODEL))
    staged("model_labels").write(_table(labels, _LABELS))
    for warning in (*model.warnings, *(_leftovers(model, labels, known) if known else ())):
        warn(f"{model.settings.file}: {warning}")
    return labels


def stage_alignments(
    db: duck.Connection,
    model: Model,
    closed_by: Sequence[str],
    staged: Staged,
    warn: Callable[[str], None],
    earlier: str | None = None,
) -> None:
    """Stages the model's tables for `_variants` and `_cases`, and leaves the variants' figures in `_alignments`.

    `earlier` is what follows FROM to read the table ALIGNED of an earlier run. Its variants are not aligned again.
    """
    names = _step_names(_stage_model(db, model, staged, warn))
    aligned = staged(ALIGNED)
    aligned.write(_ALIGNED.empty_table())
    if earlier:
        aligned.write_query(f"from {earlier} semi join _variants using (activities)")
    gave_up = _align_the_rest(db, model, closed_by, aligned)
    db.execute(f"""
        create or replace temp view _alignments as
        select variant_id, aligned.* from _variants join {aligned.all_rows} aligned using (activities)""")
    if unaligned := [n for (n,) in db.sql("select variant_id from _alignments where fitness is null").fetchall()]:
        if gave_up:
            raise SettingsError(f"{_past_the_limit(db, model, unaligned)} {_ADVICE}")
        warn(f"{_past_the_limit(db, model, unaligned)} deviation_count and fitness are empty there. {_ADVICE}")
    staged("alignments", "variant_id").write_query(
        "select variant_id, deviation_count, fitness, path, event_elements from _alignments order by variant_id"
    )
    db.register("_step_names", _table(list(names.items()), pa.schema({"element_id": _TEXT, "name": _TEXT})))
    staged("deviations").write_query(f"""
        with of_variants as (
            select variant_id, generate_subscripts(kinds, 1) as position, unnest(kinds) as kind, unnest(seqs) as seq,
                unnest(elements) as element_id, unnest(list_select(activities, seqs)) as event
            from _alignments
        )
        select case_id, kind, if(kind = 'extra', event, name) as activity, seq, element_id
        from ({CASES}) join (from of_variants left join _step_names using (element_id)) using (variant_id)
        order by case_id, position""")


def _align_the_rest(db: duck.Connection, model: Model, closed_by: Sequence[str], aligned: StagedTable) -> bool:
    """Adds the variants that `aligned` lacks. Returns True if it stopped, as too many are past the search's limit."""
    unaligned = duck.value(db, f"select count(*) from {aligned.all_rows} where fitness is null")
    rest = f"select activities from _variants anti join {aligned.all_rows} using (activities) order by variant_id"
    for batch in db.sql(rest).to_arrow_table().to_batches(_BATCH_ROWS):
        rows, sequences = [], batch[0].to_pylist()
        for activities, one in zip(sequences, aligned_variants(model, sequences, closed_by), strict=True):
            rows.append(_row(activities, one))
            if (unaligned := unaligned + (one is None)) > MAX_UNALIGNED_VARIANTS:
                break
        aligned.write(_table(rows, _ALIGNED))
        if unaligned > MAX_UNALIGNED_VARIANTS:
            return True
    return False


def _row(activities: list[str], one: Alignment | None) -> tuple[object, ...]:
    if one is None:
        return activities, *[None] * (len(_ALIGNED) - 1)
    kinds, seqs, elements = ([deviation[n] for deviation in one.deviations] for n in range(3))
    return activities, len(one.deviations), one.fitness, one.path, one.event_elements, kinds, seqs, elements


def assume_no_alignments(db: duck.Connection) -> None:
    """Leaves an empty `_alignments`, on which the definitions that use its columns can be tried."""
    db.register("_alignments", _ALIGNED.append(pa.field("variant_id", _NUMBER)).empty_table())


def _table(rows: Sequence[Sequence[Any]], schema: pa.Schema) -> pa.Table:
    return pa.table([[row[n] for row in rows] for n in range(len(schema))], schema=schema)


def _step_names(labels: list[LabelRow]) -> dict[str | None, str | None]:
    """Returns what to call each skipped step: its activity if it has just one, and else its label."""
    rows = defaultdict(list)
    for row in labels:
        rows[row.element_id].append(row)
    return {
        step: (len(own) == 1 and own[0].activity) or own[0].label or own[0].activity or step
        for step, own in rows.items()
    }


def _leftovers(model: Model, labels: list[LabelRow], known: list[str]) -> Iterator[str]:
    steps = [row.label or row.element_id for row in labels if row.status == "unmatched"]
    activities = [row.activity for row in labels if row.status == "not_in_model"]
    advice = "Map them in `activities`, or list them in `ignore`."
    if steps:
        yield f"no activity matches these steps, so they can only be skipped: {_listed(steps)}. {advice}"
    # With every step matched, the other activities are plain deviations, and no sign of a missing mapping.
    if steps and activities:
        yield f"no step matches these activities, so they are always extra: {_listed(activities)}. {advice}"
    names = [*known, *(node.name for node in model.labels.steps.values() if node.name)]
    present = {folded(name) for name in (*names, *model.labels.steps)}
    for name in (name for name in model.settings.ignore if folded(name) not in present):
        yield f"`ignore` names {name!r}, which is neither an activity nor a step. {suggestion(name, sorted(names))}"


def _listed(names: list[str | None]) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - _MOST_NAMED:,} more" if len(distinct) > _MOST_NAMED else ""
    return ", ".join(map(repr, distinct[:_MOST_NAMED])) + more


def _past_the_limit(db: duck.Connection, model: Model, variants: list[int]) -> str:
    found = f"from ({CASES}) where variant_id in {variants}"
    count, example = duck.rows(db, f"select count(*), min(case_id) {found}")[0].values()
    others = f" and {count - 1:,} more" if count > 1 else ""
    return (
        f"{model.settings.file}: the case {example!r}{others} "
        f"cannot be aligned within the limit of {MAX_STATES:,} states."
    )
