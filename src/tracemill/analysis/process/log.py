"""`Log`, the Python API for analyzing an event log."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from tracemill.analysis.process import breakdown, comparison, durations, exports
from tracemill.analysis.process.filters import Filter, FilterLike, Follows, parse_filters, refuse_too_many
from tracemill.analysis.process.listings import TABLES, PublishedTable
from tracemill.analysis.process.process_map import choose_map
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.process.selection import Selection
from tracemill.analysis.process.validation import mismatches
from tracemill.errors import SettingsError, suggestion
from tracemill.settings import listed
from tracemill.store.snapshot import Snapshot
from tracemill.targets.exports import TABLE_EXTENSIONS, XES_EXTENSIONS, extension_of

if TYPE_CHECKING:
    from tracemill.analysis.process.discovery import DiscoveredModel
    from tracemill.analysis.process.drawing import MapDrawing

DEFAULT_NOISE = 0.2


class Log:
    """One published run of an event log, under a list of filters. `Project.log` opens it.

    It shows the same run for as long as it is used, whatever is published later. Its tables are `pyarrow.Table`s with
    the columns of the published table of that name.
    """

    def __init__(self, selection: Selection) -> None:
        self.selection = selection

    @classmethod
    def open(cls, published: Snapshot, name: str, zone: str, *, hide_people: bool = False) -> "Log":
        """Opens a log of a snapshot. This is internal: programs call `Project.log`."""
        return cls(Selection(PublishedLog(published, name, zone, hide_people=hide_people)))

    @property
    def name(self) -> str:
        return self.selection.log.name

    @property
    def run_id(self) -> str:
        """The id of the run that this log shows."""
        return self.selection.log.run_id

    @property
    def filters(self) -> list[dict[str, object]]:
        """The filters so far, as mappings that can be saved and passed to `filter` again."""
        return [spec.as_mapping() for spec in self.selection.filters]

    def filter(self, *filters: FilterLike | Sequence[FilterLike]) -> "Log":
        """Returns a new log with these filters after the present ones, as in `log.filter({"has": "Pay invoice"})`.

        Raises SettingsError if a filter is wrong, or names an activity or a column that the log does not have.
        """
        log, problems = self.filter_leniently(*filters)
        if problems:
            raise SettingsError(problems[0])
        return log

    def filter_leniently(self, *filters: FilterLike | Sequence[FilterLike]) -> tuple["Log", list[str]]:
        """Like `filter`, for saved filters that may have outlived an activity. Also returns what no longer fits."""
        published, present = self.selection.log, self.selection.filters
        combined: tuple[Filter, ...] = (*present, *parse_filters(filters))
        refuse_too_many(combined)
        return Log(Selection(published, combined, self.selection.timing)), mismatches(
            published, combined, skip=len(present)
        )

    def unfiltered(self) -> "Log":
        """Returns the same run with no filters."""
        return Log(Selection(self.selection.log, (), self.selection.timing)) if self.selection.filters else self

    def cases(self) -> pa.Table:
        """Returns a row for each case, with its duration, its variant and its attributes, in order of `case_id`."""
        return self._table("cases")

    def events(self) -> pa.Table:
        """Returns a row for each event, in order of `case_id` and `seq`."""
        return self._table("events")

    def variants(self) -> pa.Table:
        """Returns a row for each distinct sequence of activities, most frequent first."""
        return self._table("variants")

    def edges(self) -> pa.Table:
        """Returns a row for each pair of activities of which one directly follows the other, most frequent first."""
        return self._table("edges")

    def activities(self) -> pa.Table:
        """Returns a row for each activity, most frequent first."""
        return self._table("activities")

    def totals(self) -> pa.Table:
        """Returns one row with the counts of cases, events and variants, and how long cases take."""
        return self._table("totals")

    def violations(self) -> pa.Table:
        """Returns a row for each violation of a check, with the `seq` of the published event that is at fault."""
        return self._table("violations")

    def deviations(self) -> pa.Table:
        """Returns a row for each step that is extra or skipped against the model, with a published event's `seq`."""
        return self._table("deviations")

    @contextmanager
    def stream(self, table: str) -> Iterator[pa.RecordBatchReader]:
        """Yields one of the tables above in batches, for a result that need not fit in memory."""
        known, selection = _known_table(table), self.selection
        # A connection serves one result at a time, so the stream has its own, and the log stays usable meanwhile.
        with Selection(selection.log, selection.filters, selection.timing).reading(known) as db:
            yield db.sql(TABLES[known]).to_arrow_reader(50_000)

    def breakdown(self, /, *by: str | Sequence[str], **figures: str) -> pa.Table:
        """Returns a row for each group of cases, with its `case_count` and figures, largest group first.

        `by` names columns, or is day, week, month, quarter or year for when a case started. With a column of `events`,
        a case counts under each value that its events have. A figure is a DuckDB aggregate over `cases`:

            log.breakdown("plant", days="median(duration_seconds) / 86400")
        """
        return breakdown.breakdown(self.selection, [str(name) for names in by for name in listed(names)], figures)

    def time_between(self, source: str | Sequence[str], target: str | Sequence[str]) -> pa.Table:
        """Returns one row on the time from a case's first `source` to the next `target`, whatever lies between.

        `case_count` counts the cases that have such a pair, and `unreached_case_count` those that have only `source`.
        """
        (checked,) = self.filter({"follows": [source, target]}).selection.filters[-1:]
        assert isinstance(checked, Follows)
        return durations.time_between(self.selection, checked.pair)

    def explain(
        self, *outcome: FilterLike | Sequence[FilterLike], ignore: Sequence[str] = (), known_at_start: bool = False
    ) -> pa.Table:
        """Returns what sets the cases that pass the filters of `outcome` apart from the others, best finding first.

        A finding is an association, and need not be a cause. Its `filters` select its cases. `ignore` names columns
        and activities to leave out. With `known_at_start`, only attributes of the case and its start time are tried.
        """
        from tracemill.analysis.process.causes.explain import explain

        tests = self.filter(*outcome).selection.filters[len(self.selection.filters) :]
        return explain(self.selection, tests, list(map(str, listed(ignore))), known_at_start=known_at_start)

    def ranked_deviations(self) -> pa.Table:
        """Returns the ways in which cases deviate from the log's model, in words, those with the most cases first.

        `added_seconds` is how much longer the median closed case takes with the deviation than without, unless chance
        could explain that. A row's `filter` selects its cases.
        """
        from tracemill.analysis.process.conformance.ranking import ranked_deviations

        return ranked_deviations(self.selection)

    def compare(self, other: "Log") -> pa.Table:
        """Returns a row for each activity and each path, with both logs' shares of cases and median times.

        The rows whose shares differ most come first. An activity's name is in `source`, and it has no `target`.
        """
        if not isinstance(other, Log):
            raise SettingsError("`compare` takes another log. Make it with `log.unfiltered().filter(...)`.")
        return comparison.compare(self.selection, other.selection)

    def map(
        self, *, activities: int = 30, paths: int = 36, by: Literal["frequency", "time"] = "frequency"
    ) -> "MapDrawing":
        """Returns the process map of the most frequent activities and paths. It draws itself in a notebook."""
        from tracemill.analysis.process.drawing import MapDrawing

        whole_numbers = isinstance(activities, int) and isinstance(paths, int)
        if not whole_numbers or activities < 1 or paths < 0 or by not in ("frequency", "time"):
            raise SettingsError(
                "A map takes whole numbers of activities (from 1) and paths, and 'frequency' or 'time'."
            )
        title = f"{self.name}, in working time" if self.selection.timing.working else self.name
        with self.selection.reading("activities", "edges") as db:
            return MapDrawing(choose_map(db, title, max_activities=activities, max_edges=paths), by)

    def discover(self, noise: float = DEFAULT_NOISE) -> "DiscoveredModel":
        """Returns a sound process model with a layout, from the inductive miner.

        `noise`, from 0 to 1, is how rare behaviour must be to be left out. At 0, every case fits the model.
        """
        from tracemill.analysis.process.discovery import discover

        return discover(self.selection, noise)

    def export(self, file: str | os.PathLike[str], table: str = "events", *, noise: float | None = None) -> None:
        """Writes the log as .xes or .xes.gz, its map as .svg, or one of its tables as .csv, .parquet or .xlsx.

        A .bpmn file gets the model that `discover` finds with `noise`.
        """
        path = Path(file)
        exports.check_noise_applies(noise, path)
        extension = extension_of(path, (*XES_EXTENSIONS, ".svg", ".bpmn", *TABLE_EXTENSIONS), "an event log")
        if extension in XES_EXTENSIONS:
            exports.write_log(self.selection, path)
        elif extension == ".svg":
            self.map().save(path)
        elif extension == ".bpmn":
            self.discover(DEFAULT_NOISE if noise is None else noise).save(path)
        else:
            exports.write_table(self.selection, _known_table(table), path)

    def __repr__(self) -> str:
        return f"<Log {self.name} of run {self.run_id}, filters {self.filters}>"

    def _table(self, table: PublishedTable) -> pa.Table:
        with self.selection.reading(table) as db:
            return db.sql(TABLES[table]).to_arrow_table()


def _known_table(name: str) -> PublishedTable:
    for table in TABLES:
        if table == name.lower():
            return table
    raise SettingsError(f"A filtered log has no table {name!r}. {suggestion(name, TABLES)}")
