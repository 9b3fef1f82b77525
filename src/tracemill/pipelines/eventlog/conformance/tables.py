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
from tracemill.store.tables.staging import StagedTable

MAX_UNALIGNED_VARIANTS = 5

Staged = Callable[..., StagedTable]
"""Starts a table of the log, by its name and the columns of its key."""

_ADVICE = "List activities that repeat very often in `ignore`, or use a model with fewer parallel branches."
_BATCH_ROWS = 5_000
_MOST_NAMED = 10
_TEXT, _NUMBER = pa.string(), pa.int64()
_MODEL = pa.schema({"file": _TEXT, "text": _TEXT, "shortest_run": _NUMBER})
_LABELS = pa.schema(dict.fromkeys(LabelRow._fields, _TEXT))
_ALIGNMENTS = pa.schema(
    {
        "variant_id": _NUMBER,
        "deviation_count": _NUMBER,
        "fitness": pa.float64(),
        "path": pa.list_(_TEXT),
        "event_elements": pa.list_(_TEXT),
    }
)
_DEVIATIONS = pa.schema(
    {"variant_id": _NUMBER, "position": _NUMBER, "kind": _TEXT, "activity": _TEXT, "seq": _NUMBER, "element_id": _TEXT}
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
    db: duck.Connection, model: Model, closed_by: Sequence[str], staged: Staged, warn: Callable[[str], None]
) -> None:
    """Stages the model's tables for `_variants` and `_cases`, and leaves the variants' figures in `_alignments`."""
    names = _step_names(_stage_model(db, model, staged, warn))
    alignments, unaligned = staged("alignments", "variant_id"), []
    alignments.write(_ALIGNMENTS.empty_table())
    found = [_DEVIATIONS.empty_table()]
    variants = db.sql("select variant_id, activities from _variants order by variant_id").to_arrow_table()
    for batch in variants.to_batches(_BATCH_ROWS):
        ids, sequences = batch[0].to_pylist(), batch[1].to_pylist()
        rows: list[tuple[object, ...]] = []
        deviations = []
        for number, steps, one in zip(ids, sequences, aligned_variants(model, sequences, closed_by), strict=True):
            if one is None:
                unaligned.append(number)
                if len(unaligned) > MAX_UNALIGNED_VARIANTS:
                    raise SettingsError(f"{_past_the_limit(db, model, unaligned)} {_ADVICE}")
                rows.append((number, None, None, None, None))
                continue
            rows.append((number, len(one.deviations), one.fitness, one.path, one.event_elements))
            deviations += [
                (number, n, kind, steps[seq - 1] if kind == "extra" else names[element], seq, element)
                for n, (kind, seq, element) in enumerate(one.deviations)
            ]
        alignments.write(_table(rows, _ALIGNMENTS))
        found.append(_table(deviations, _DEVIATIONS))
    if unaligned:
        warn(f"{_past_the_limit(db, model, unaligned)} deviation_count and fitness are empty there. {_ADVICE}")
    _stage_deviations(db, pa.concat_tables(found), staged("deviations"))
    db.execute(f"create or replace temp view _alignments as from {alignments.all_rows}")


def _stage_deviations(db: duck.Connection, of_variants: pa.Table, table: StagedTable) -> None:
    """Gives each case the deviations of its variant."""
    db.register("_deviations", of_variants)
    table.write_query(f"""
        select case_id, kind, activity, seq, element_id from ({CASES}) join _deviations using (variant_id)
        order by case_id, position""")
    db.unregister("_deviations")


def assume_no_alignments(db: duck.Connection) -> None:
    """Leaves an empty `_alignments`, on which the definitions that use its columns can be tried."""
    db.register("_alignments", _ALIGNMENTS.empty_table())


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
