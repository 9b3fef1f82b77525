"""Finds the instances of tasks and of business events among labelled events."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.duck import quote_identifier, quote_literal
from tracemill.pipelines.taskmining.columns import cells
from tracemill.pipelines.taskmining.derived.checkpoints import LAST_EVENT, noted, step_number
from tracemill.pipelines.taskmining.derived.labels import DistinctCombinations
from tracemill.pipelines.taskmining.derived.timeline import Timeline
from tracemill.pipelines.taskmining.rules.conditions import has_group
from tracemill.pipelines.taskmining.rules.settings import Attribute, Rules, Task, id_of
from tracemill.pipelines.taskmining.sorted_arrays import (
    changes,
    differs,
    flat,
    following,
    numbers,
    previous,
    run_ends,
    run_starts,
    where,
)
from tracemill.pipelines.taskmining.tables import SESSION

Rows = tuple[str, dict[str, pa.Array]]
"""The name of a table, and some of its rows by column."""


class InstanceFinder:
    def __init__(self, db: duck.Connection, events: pa.Table, timeline: Timeline, rules: Rules) -> None:
        self._db = db
        self._events = {name: flat(column) for name, column in zip(events.column_names, events.columns, strict=True)}
        self._table = events
        self._timeline = timeline
        self._rules = rules

    def find(self) -> Iterator[Rows]:
        tasks, events = self._rules.tasks, self._rules.business_events
        conditions = [
            *(c for task in tasks.values() for c in (task.start, task.end)),
            *(e.when for e in events.values()),
        ]
        if not conditions:
            return
        combinations = DistinctCombinations(
            self._db, self._table, {column for condition in conditions for column in condition.columns}
        )
        tests = ", ".join(f"{condition.sql} as test{n}" for n, condition in enumerate(conditions))
        holds = iter(combinations.evaluate(f"select {tests} from combinations").values())
        for name, task in tasks.items():
            yield from self._task(name, task, next(holds), next(holds))
        for name, event in events.items():
            yield from self._business_event(name, event.attributes, where(next(holds)))

    def _task(self, name: str, task: Task, starts: pa.Array, ends: pa.Array) -> Iterator[Rows]:
        """Yields the rows of one task.

        Ends, session ends and gaps cut the events; a part with a start is an instance.
        """
        events, timeline = self._events, self._timeline
        cuts = pc.or_(ends, timeline.ends)
        if task.max_gap is not None:
            cuts = pc.or_kleene(cuts, pc.greater(timeline.seconds_to_next, task.max_gap.total_seconds()))
        timeline.remember(ends, cuts)
        next_cut, candidates = run_ends(cuts), where(pc.and_not(starts, self._only_ends(task, starts, ends)))
        if not len(candidates):
            return
        first_in_stretch = differs(next_cut.take(candidates))
        first = candidates.filter(following(first_in_stretch).fill_null(True) if task.restart else first_in_stretch)
        last = next_cut.take(first)
        ids = self._instance_ids(name, first)
        timeline.checkpoints.keep(first.filter(timeline.checkpoints.tail.take(last)))

        instance = pc.index_in(next_cut, last)
        members = where(pc.greater_equal(numbers(len(cuts)), first.take(instance)))
        instance = instance.take(members)
        member_ids = pa.DictionaryArray.from_arrays(instance, ids)
        yield (
            "Tasks_Join",
            {"InstanceId": member_ids, "EventId": events["Id"].take(members), **self._with_session(members, "Seq")},
        )

        began, ended = events["TimestampUTC"].take(first), events["TimestampUTC"].take(last)
        # What follows the last event is no longer the task.
        active = pc.subtract(timeline.active_before.take(last), timeline.active_before.take(first))
        yield (
            "Task_Instances",
            {
                "InstanceId": ids,
                "TaskId": pa.repeat(id_of(name), len(ids)),
                "StartUTC": began,
                "EndUTC": ended,
                "DurationSeconds": pc.divide(pc.subtract(ended, began).cast(pa.int64()).cast(pa.float64()), 1e6),
                "ActiveSeconds": pc.divide(active.cast(pa.float64(), safe=False), 1e6),
                "EventCount": pc.add(pc.subtract(events["Seq"].take(last), events["Seq"].take(first)), 1),
                "Status": pc.if_else(ends.take(last), "complete", "incomplete"),
                **self._with_session(last),
            },
        )
        yield "Task_Steps", self._steps(name, members, member_ids, next_cut)

    def _only_ends(self, task: Task, starts: pa.Array, ends: pa.Array) -> pa.Array:
        """Marks the end events that may belong to earlier work. They open no instance, even if they meet `start`."""
        last_start = self._timeline.latest(pc.and_not(starts, ends))
        if task.max_gap is not None and task.start.sql != task.end.sql:
            # Abandoned work may end many times, as by saving twice. It may also precede a derived session.
            under_way = pc.or_(last_start.is_valid(), self._events["SessionDerived"])
        else:
            under_way = pc.greater(last_start, previous(run_starts(ends)).fill_null(-1)).fill_null(False)
        return pc.and_(ends, under_way)

    def _steps(self, name: str, members: pa.Array, ids: pa.DictionaryArray, next_cut: pa.Array) -> dict[str, pa.Array]:
        """Returns the rows of `Task_Steps`.

        A step is a stay on one screen, up to its last event. Idle marks are skipped.
        """
        events = self._events
        labeled = pc.or_(events["Application"].is_valid(), events["Screen"].is_valid())
        seen = pc.or_(labeled.take(members), differs(ids.indices))
        members, ids = members.filter(seen), ids.filter(seen)
        begins = new_instance = differs(ids.indices)
        for label in ("Application", "Screen"):
            begins = pc.or_(begins, changes(events[label].take(members)))
        first, last = members.filter(begins), members.filter(following(begins).fill_null(True))
        # A step can grow until the next one begins, or its instance ends.
        until = pc.min_element_wise(pc.subtract(following(first), 1), next_cut.take(first))
        number = self._step_numbers(name, first, new_instance.filter(begins))
        checkpoints = self._timeline.checkpoints
        growing = checkpoints.tail.take(until)
        for rows in (previous(last), first, last):
            checkpoints.keep(rows.filter(growing))
        checkpoints.note(step_number(id_of(name)), first.filter(growing), number.filter(growing))
        application, screen = (events[label].take(first).cast(pa.string()) for label in ("Application", "Screen"))
        return {
            "InstanceId": ids.filter(begins),
            "TaskId": pa.repeat(id_of(name), len(first)),
            "Task": pa.repeat(name, len(first)),
            "Seq": number,
            "Step": pc.coalesce(pc.binary_join_element_wise(application, screen, ": "), application, screen, "Unknown"),
            "Application": application,
            "Screen": screen,
            "StartUTC": events["TimestampUTC"].take(first),
            "EndUTC": events["TimestampUTC"].take(last),
            **self._with_session(until),
        }

    def _step_numbers(self, name: str, first: pa.Array, opens: pa.Array) -> pa.Array:
        """Counts the steps that begin at `first`, from 1 where an instance opens, or on from a checkpoint's number."""
        known = noted(self._table, step_number(id_of(name)), pa.int64()).take(first)
        step = numbers(len(first))
        return pc.add(step, pc.fill_null_forward(pc.subtract(pc.if_else(opens, 1, known), step)))

    def _business_event(self, name: str, attributes: dict[str, Attribute], rows: pa.Array) -> Iterator[Rows]:
        if not len(rows):
            return
        ids = self._instance_ids(f"business event {name}", rows)
        yield (
            "Business_Event_Instances",
            {
                "InstanceId": ids,
                "BusinessEventId": pa.repeat(id_of(name), len(rows)),
                "EventId": self._events["Id"].take(rows),
                **self._with_session(rows, "TimestampUTC"),
            },
        )
        for attribute_name, attribute in attributes.items():
            value = f"{quote_identifier(attribute.column)}::varchar"
            if attribute.pattern:
                group = int(has_group(attribute.pattern))
                value = f"regexp_extract({value}, {quote_literal(attribute.pattern)}, {group}, 'i')"
            source = pa.table({attribute.column: flat(cells(self._table, attribute.column)).take(rows)})
            values = flat(self._db.from_arrow(source).project(f"nullif({value}, '')").to_arrow_table().column(0))
            found = values.is_valid()
            yield (
                "Business_Event_Object_Attributes",
                {
                    "InstanceId": ids.filter(found),
                    "Name": pa.repeat(pa.scalar(attribute_name), found.true_count),
                    "Value": values.filter(found),
                    **self._with_session(rows.filter(found)),
                },
            )

    def _instance_ids(self, name: str, rows: pa.Array) -> pa.Array:
        """Returns ids made from each instance's first event, which are the same however the events were split."""
        first = pa.table({column: self._events[column].take(rows) for column in ("UserId", "TimestampUTC", "Id")})
        id = f"md5('{id_of(name)}' || UserId || epoch_us(TimestampUTC) || '-' || Id)[:24]"
        return flat(self._db.from_arrow(first).project(id).to_arrow_table().column(0))

    def _with_session(self, rows: pa.Array, *columns: str) -> dict[str, pa.Array]:
        """Returns columns of the events `rows`, each of which is the last that its derived row depends on."""
        return {column: self._events[column].take(rows) for column in (*columns, *SESSION)} | {LAST_EVENT: rows}
