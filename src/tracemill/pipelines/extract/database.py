"""Extracts from a source that has tables: read them all, let go of the source, then merge."""

from dataclasses import dataclass, field

from tracemill.duck import quote_identifier
from tracemill.pipelines.extract.cursors import Cursor, changed_rows
from tracemill.pipelines.extract.intake import Intake
from tracemill.pipelines.extract.plan import TablePlan, plan_table
from tracemill.pipelines.extract.settings import Extract
from tracemill.pipelines.protocol import PipelineContext
from tracemill.sources.conditions import AnyOf, Condition, all_of
from tracemill.sources.protocol import Selection, Source
from tracemill.store.runs.run import Run
from tracemill.store.tables.staging import Matching, StagedTable, same


@dataclass
class _Load:
    plan: TablePlan
    staged: StagedTable
    changed: Condition | None
    """The rows that a delta read. None if the table was read whole."""
    all_keys: StagedTable | None = None
    touched: list[str] = field(default_factory=list)
    """Queries for the rows that changed or went, whose children are outdated."""


class DatabaseExtraction:
    def __init__(self, pipeline: Extract, run: Run, context: PipelineContext) -> None:
        self._pipeline = pipeline
        self._run = run
        self._context = context
        self._loads: dict[str, _Load] = {}

    def read(self, source: Source) -> None:
        plans: dict[str, TablePlan] = {}
        for name in self._pipeline.parents_first():
            # Even a table's description waits for a lock on it.
            self._run.begin_reading(f"{self._run.pipeline}.{name}")
            plans[name] = plan_table(self._pipeline, name, source, self._context, plans)
        for plan in plans.values():
            self._loads[plan.name] = self._read_table(plan, source)

    def merge(self) -> None:
        for load in self._loads.values():
            plan, staged = load.plan, load.staged
            # Checking all of a large table takes memory, to confirm what the source itself enforces.
            if plan.key and (staged.base or plan.key != plan.layout.primary_key):
                staged.check_key()
            if load.changed is not None:
                staged.supersede(*self._outdated(load))

    def _read_table(self, plan: TablePlan, source: Source) -> _Load:
        run, settings = self._run, plan.settings
        changed = self._delta(plan)
        if plan.changes:
            run.begin_reading(f"{run.pipeline}.{plan.name} change documents")
            # Before the table is read, so that a change made meanwhile lies beyond the new watermark.
            plan.changes.catch_up(source, self._pipeline.chunk_rows)
            if plan.changes.cursor.watermark is None:
                run.warn(
                    f"{plan.name}: CDHDR has no change document of class {settings.changes}, so deltas find no "
                    "changes by it. Check the name in `changes`."
                )
        found_by = [c for c in dict.fromkeys([*plan.key, *dict(plan.by)]) if not settings.is_pseudonymized(c)]
        stage = run.replace if changed is None else run.amend
        load = _Load(plan, stage(plan.name, key=plan.key, found_by=found_by), changed)
        run.begin_reading(load.staged.name)
        intake = Intake(run, load.staged, plan.cursors)
        source.read(self._selection(plan, plan.columns, plan.scope if changed is None else changed), intake)
        if load.staged.base:
            self._warn_of_new_layout(load.staged.name, load.staged.base.schema.names, plan.columns)
        if changed is not None and settings.detect_deletes:
            load.all_keys = run.scratch_table(f"{plan.name} keys")
            run.begin_reading(load.all_keys.name)
            keys = Intake(run, load.all_keys)
            source.read(self._selection(plan, plan.key, plan.scope), keys)
        watermarks = {_watermark_name(cursor): cursor.watermark for cursor in plan.cursors}
        if plan.changes:
            watermarks[plan.changes.name] = plan.changes.cursor.watermark
        run.state[plan.name] = {"settings": plan.fingerprint, "watermarks": watermarks}
        return load

    def _delta(self, plan: TablePlan) -> Condition | None:
        """Returns the rows to read, or None if the table must be read whole.

        It also restores the cursors' watermarks.
        """
        run = self._run
        saved = run.state.get(plan.name)
        if saved is None or run.previous(plan.name) is None or not plan.has_delta:
            return None
        if saved["settings"] != plan.fingerprint:
            run.warn(f"The settings of {run.pipeline}.{plan.name} changed, so it is loaded again whole.")
            return None
        parent = self._loads[plan.parent.name] if plan.parent else None
        with_parent = plan.children_of(parent.changed) if parent and parent.changed is not None else None
        if not plan.shows_changes:
            return with_parent and all_of(plan.own_filter, with_parent)
        if parent and parent.changed is None and parent.plan.scope:
            run.warn(
                f"{run.pipeline}.{plan.name} is read whole, because any of its rows may have entered or left the "
                f"filter of {parent.plan.name}. Give {parent.plan.name} a `cursor` too."
            )
            return None
        for cursor in plan.cursors:
            cursor.watermark = saved["watermarks"].get(_watermark_name(cursor))
        alternatives = [changed_rows(plan.cursors, run.since)] if plan.cursors else []
        if plan.changes:
            plan.changes.cursor.watermark = saved["watermarks"].get(plan.changes.name)
            alternatives.append(plan.changes.changed_rows(run.since))
        # A parent that has only now come into scope brings its older children along.
        if with_parent:
            alternatives.append(with_parent)
        return all_of(plan.scope, AnyOf(tuple(alternatives)))

    def _outdated(self, load: _Load) -> list[Matching]:
        plan, staged = load.plan, load.staged
        assert staged.base
        load.touched.append(f"from {staged.new_rows}")
        outdated = [Matching(plan.key, f"from {staged.new_rows}")] if plan.key else []
        if load.all_keys:
            still_there = same("published", "source", plan.key)
            load.touched.append(
                f"from {staged.old_rows} published anti join {load.all_keys.new_rows} source on {still_there}"
            )
            outdated.append(Matching(plan.key, load.touched[-1]))
        if plan.parent:
            child_columns = [column for column, _ in plan.by]
            renamed = ", ".join(f"{quote_identifier(parent)} as {quote_identifier(child)}" for child, parent in plan.by)
            if not plan.shows_changes:
                # The source may pair rows that differ here, ignoring letter case or padding.
                outdated.append(Matching(child_columns, f"from {staged.new_rows}"))
            for parents in self._loads[plan.parent.name].touched:
                family = f"select {renamed} from ({parents})"
                outdated.append(Matching(child_columns, family))
                related = same("child", "parent", child_columns)
                load.touched.append(f"from {staged.old_rows} child semi join ({family}) parent on {related}")
        return outdated

    def _selection(self, plan: TablePlan, columns: tuple[str, ...], condition: Condition | None) -> Selection:
        return Selection(
            table=plan.layout.name,
            columns=columns,
            condition=condition,
            private=tuple(column.name for column in plan.layout.columns if plan.settings.is_pseudonymized(column.name)),
            chunk_rows=self._pipeline.chunk_rows,
            connections=self._pipeline.connections,
        )

    def _warn_of_new_layout(self, table: str, before: list[str], now: tuple[str, ...]) -> None:
        if added := [column for column in now if column.lower() not in map(str.lower, before)]:
            self._run.warn(f"{table} has new columns: {', '.join(added)}. Unchanged rows get them with --full.")
        if gone := [column for column in before if column.lower() not in map(str.lower, now)]:
            self._run.warn(
                f"{table} lost columns at the source: {', '.join(gone)}. They stay, empty in new rows, until --full."
            )


def _watermark_name(cursor: Cursor) -> str:
    """Returns the state's key for a cursor. It includes the type, because a watermark means nothing in another one."""
    return f"{cursor.name} {cursor.column.source_type}"
