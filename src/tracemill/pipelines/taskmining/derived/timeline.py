"""Works out what follows from an event's place in its session: its length, its active time and the latest copy."""

from collections.abc import Iterable
from functools import cached_property

import pyarrow as pa
import pyarrow.compute as pc

from tracemill.pipelines.taskmining.columns import COPIES, PAUSES, cells
from tracemill.pipelines.taskmining.derived.checkpoints import ACTIVE_MICROSECONDS, SECONDS_TO_NEXT, Checkpoints, noted
from tracemill.pipelines.taskmining.sorted_arrays import flat, following, previous, run_ends, run_starts, spread

_SNIPPET_GAP_SECONDS = 20
_LONGEST_ACTIVE_SECONDS = 600
# tracemill's recorder, known by its ClientVersion, reports `User Idle Started` this long after the last input.
OWN_RECORDER, OWN_IDLE_EVENT, OWN_IDLE_SECONDS = "tracemill ", "User Idle Started", 600


class Timeline:
    """The order and the gaps of events, which are sorted by session and `Seq`.

    Each session is whole, or a checkpoint with the events that followed it. Whatever looks back to an earlier event
    must do so through `latest` or `remember`, so that the next checkpoint has that event.
    """

    def __init__(self, events: pa.Table, *, is_open: bool = False) -> None:
        self._events = events
        self.starts = flat(pc.equal(events["Seq"], 1))
        self.ends = following(self.starts).fill_null(True)
        self._session_start = run_starts(self.starts)
        self._times = times = flat(events["TimestampUTC"]).cast(pa.int64())
        microseconds = pc.if_else(self.ends, None, pc.subtract(following(times), times))
        settled = noted(events, SECONDS_TO_NEXT, pa.float64())
        self.seconds_to_next = pc.coalesce(settled, pc.divide(microseconds.cast(pa.float64(), safe=False), 1e6))
        self.unsettled = settled.is_null()
        """Marks the events whose rows are wanted: all but those that a checkpoint has before its tail."""
        self.checkpoints = Checkpoints(self._tail() if is_open else pa.repeat(False, len(events)))

    def is_of_type(self, kinds: Iterable[str]) -> pa.Array:
        encoded = flat(self._events["EventType"]).dictionary_encode()
        return pc.is_in(encoded.dictionary, pa.array(kinds)).take(encoded.indices)

    def latest(self, marks: pa.Array) -> pa.Array:
        """Returns for each event the index of the last marked event at or before it in its session, or NULL."""
        row = run_starts(marks)
        row = pc.if_else(pc.greater_equal(row, self._session_start), row, None)
        self.checkpoints.keep_latest(row)
        return row

    def remember(self, *marks: pa.Array) -> None:
        """Keeps, for each of `marks`, the last marked event before a tail in the next checkpoint."""
        for marked in marks if self.checkpoints.look_back else ():
            self.latest(marked)

    def abridged(self) -> pa.Table:
        """Returns the next checkpoints. Call it after everything has been derived."""
        checkpoints = self.checkpoints
        self.remember(self.starts)
        kept = checkpoints.kept()
        settled, active = pc.invert(checkpoints.tail.take(kept)), self.active_before.take(kept)
        rows = kept.filter(settled)
        checkpoints.note(SECONDS_TO_NEXT, rows, self.seconds_to_next.take(rows))
        checkpoints.note(ACTIVE_MICROSECONDS, rows, pc.subtract(following(active), active).filter(settled))
        return checkpoints.of(self._events)

    @cached_property
    def active_before(self) -> pa.Array:
        """A running total of the active microseconds before each event. Unlike seconds, they add up in any order."""
        own = pc.round(pc.multiply(self._active_seconds, 1e6)).cast(pa.int64()).fill_null(0)
        active = pc.coalesce(noted(self._events, ACTIVE_MICROSECONDS, pa.int64()), own)
        return pc.subtract(pc.cumulative_sum(active), active)

    @cached_property
    def latest_copy(self) -> pa.Array:
        return self.latest(self.is_of_type(COPIES))

    def columns(self) -> dict[str, pa.Array]:
        return {
            "SnippetId": self._snippet_ids(),
            "ClipboardContentId": flat(self._events["Id"]).take(self.latest_copy),
            "TimeDelta": self.seconds_to_next,
            "ActiveSeconds": self._active_seconds,
        }

    def _tail(self) -> pa.Array:
        """Marks each session's last event, and for our recorder all that its next idle report could reach back to."""
        last = run_ends(self.ends)
        reach = pc.subtract(self._times.take(last), OWN_IDLE_SECONDS * 1_000_000)
        reached = pc.and_(self._is_own.take(last), pc.greater_equal(following(self._times), reach).fill_null(False))
        return pc.or_(self.ends, pc.and_(reached, self.unsettled))

    @cached_property
    def _is_own(self) -> pa.Array:
        versions = flat(cells(self._events, "ClientVersion")).dictionary_encode()
        return pc.starts_with(versions.dictionary, OWN_RECORDER).take(versions.indices).fill_null(False)

    @cached_property
    def _active_seconds(self) -> pa.Array:
        away = pc.greater(self.seconds_to_next, _LONGEST_ACTIVE_SECONDS)
        for begins, ends in PAUSES.items():
            if (beginning := self.is_of_type([begins])).true_count:
                away = pc.or_kleene(away, beginning.take(self.latest(self.is_of_type([begins, ends]))).fill_null(False))
        # A measured Duration, as from ActivityWatch, takes precedence over the gap to the next event.
        measured = flat(cells(self._events, "Duration"))
        unshared = pc.min_element_wise(measured, self.seconds_to_next)
        return pc.if_else(measured.is_valid(), unshared, pc.if_else(away, 0.0, self._seconds_while_present()))

    def _seconds_while_present(self) -> pa.Array:
        """Returns the seconds to the next event, without the wait before our recorder reports idle time.

        A title that changes by itself, as an inbox's does, would otherwise make that wait look like work.
        """
        if "ClientVersion" not in self._events.column_names:
            return self.seconds_to_next
        idle = run_ends(pc.and_(self._is_own, self.is_of_type([OWN_IDLE_EVENT])))
        idle = pc.if_else(pc.equal(self._session_start.take(idle), self._session_start), idle, None)
        until_idle = pc.divide(pc.subtract(self._times.take(idle), self._times).cast(pa.float64(), safe=False), 1e6)
        until_last_input = pc.max_element_wise(pc.subtract(until_idle, OWN_IDLE_SECONDS), 0.0, skip_nulls=False)
        return pc.min_element_wise(self.seconds_to_next, pc.if_else(self.ends, None, until_last_input))

    def _snippet_ids(self) -> pa.Array:
        ends = pc.greater(self.seconds_to_next, _SNIPPET_GAP_SECONDS).fill_null(True)
        begins = previous(ends).fill_null(True)
        self.remember(begins, ends)
        first = self._events.select(["SessionId", "Seq"]).filter(begins)
        ids = pc.binary_join_element_wise(*(flat(column).cast(pa.string()) for column in first.columns), "-")
        return spread(ids.dictionary_encode(), begins)
