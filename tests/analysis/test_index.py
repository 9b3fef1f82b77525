"""The arrays in memory against the SQL that answers for larger logs. `test_filters.py` checks them on their own."""

import random
import statistics
from datetime import timedelta

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.analysis.test_filters import ON_CASES, ON_EVENTS
from tracemill.analysis import cache
from tracemill.analysis.process import selection
from tracemill.analysis.process.breakdown import breakdown
from tracemill.analysis.process.filters import validate_filter
from tracemill.analysis.process.index import arrays, durations, stages
from tracemill.analysis.process.index.cache import ArrayCache
from tracemill.analysis.process.index.conditions import tests_variants as is_on_variants
from tracemill.store.sql_sandbox import Limits, query_each
from tracemill.store.tables import staging
from tracemill.store.tables.delta import TableVersion
from tracemill.store.tables.parquet import DataFile

SUMMARIES = ("cases", "variants", "edges", "activities", "totals")


@pytest.fixture
def both_ways(monkeypatch):
    """Returns what `ask` gives from arrays in tiny blocks, and from SQL."""
    monkeypatch.setattr(arrays, "BLOCK", 40)
    monkeypatch.setattr(durations, "_LARGE_GROUP", 6)
    monkeypatch.setattr(stages, "ARRAYS", ArrayCache())
    monkeypatch.setattr(selection, "RESULTS", cache.ResultCache(max_bytes=0, max_results=0))

    def answers(whole, filters, ask):
        for limit in (10**9, 0):
            monkeypatch.setattr(stages, "MAX_BYTES", limit)
            log, _ = whole.filter_leniently(*filters)
            assert isinstance(log.selection._filtered, stages.Indexed) == bool(limit)
            yield ask(log)

    return answers


def summaries(log):
    tables = [*(getattr(log, name)() for name in SUMMARIES), log.time_between("A", "A")]
    rounded = [
        [{k: pytest.approx(v, rel=1e-14) if isinstance(v, float) else v for k, v in row.items()} for row in rows]
        for rows in (table.to_pylist() for table in tables)
    ]
    return [table.to_pylist() for table in tables], rounded, [table.schema for table in tables]


@pytest.mark.parametrize(
    "filters",
    [
        [{"has": "B"}, {"column": "plant", "values": ["p1", None]}],
        [{"ends": "C", "negate": True}, ON_EVENTS[3], {"column": "event_count", "low": 2}],
        [ON_EVENTS[5], ON_EVENTS[7]],
        [{"keep_events": {"seq": [99]}}, {"has": "A"}],
    ],
    ids=str,
)
def test_every_figure_is_that_of_the_sql(project, both_ways, filters):
    (found, _, schemas), (_, expected, sql_schemas) = both_ways(project.log("generated"), filters, summaries)
    assert (found, schemas) == (expected, sql_schemas)


def test_filters_on_variants_keep_the_cases_that_the_sql_keeps(project, both_ways):
    whole = project.log("generated")
    for spec in filter(is_on_variants, map(validate_filter, ON_CASES)):
        found, expected = both_ways(whole, [spec], lambda log: log.cases()["case_id"].to_pylist())
        assert found == expected


def test_a_large_log_is_read_on_its_second_use_or_ahead_of_it(shop, monkeypatch):
    monkeypatch.setattr(stages, "_LARGE", 1)
    monkeypatch.setattr(stages, "RESULTS", cache.ResultCache(max_bytes=10**6, max_results=100))
    monkeypatch.setattr(stages, "ARRAYS", held := ArrayCache())
    events = (shop.filter({"has": "Pay"}).selection._filtered._previous.name, "events")
    first = shop.filter({"has": ["Check", "Check"]}).edges()
    assert events not in held
    assert shop.filter({"has": ["Check", "Check", "Check"]}, {"has": "Create"}).edges() == first and events in held
    monkeypatch.setattr(stages, "ARRAYS", held := ArrayCache())
    shop.selection.prepare_for_filters()
    assert events in held


def test_a_column_that_an_earlier_filter_changed_is_not_read_as_published(shop):
    second = shop.filter({"drop_events": {"activity": ["Check"]}}, {"keep_events": {"seq": [2]}})
    assert second.activities().select(["activity", "count"]).to_pylist() == [{"activity": "Pay", "count": 3}]


def test_many_activities_without_starts_in_files_of_any_order(scratch, both_ways):
    chance = random.Random(3)
    steps = [f"{chance.choice('AÄz')}{number}" for number in range(300)] + ["A"] * 100
    rows = (f"{chance.randrange(90)},{step},2024-01-01 10:{chance.randrange(60):02}" for step in steps)
    scratch.write("log.csv", "\n".join(["id,step,done", *rows]))
    scratch.configure("""
        sources: {here: {type: files, path: .}}
        pipelines:
          raw: {type: extract, source: here, tables: {log: {from: log.csv}}}
          flow: {type: eventlog, events: [{table: raw.log, case: id, activity: step, time: done}]}
    """)
    scratch.run()
    with scratch.open() as project:
        whole = project.log("flow")
        snapshot = whole.selection.log.snapshot
        for name in (("flow", "events"), ("flow", "cases")):
            (file,) = (version := snapshot.version(name)).files
            shuffled = pq.read_table(file.path).take(chance.sample(range(file.rows), file.rows))
            parts = {file.path.with_name(f"{n}.parquet"): part for n, part in enumerate((shuffled[:31], shuffled[31:]))}
            for path, part in parts.items():
                pq.write_table(part, path)
            snapshot._versions[name] = TableVersion(version.schema, [DataFile(p, len(t)) for p, t in parts.items()])
        filters = [{"drop_events": {"seq": [2]}}, {"search": "1", "negate": True}, {"group": {}, "merge_repeats": True}]
        (found, *_), (_, expected, _) = both_ways(whole, filters, summaries)
    assert found == expected and len(found[3]) > 100


def test_a_compaction_moves_rows_without_changing_what_a_filter_keeps(scratch, monkeypatch):
    scratch.configure("""
        sources: {here: {type: files, path: .}}
        pipelines:
          raw: {type: extract, source: here, tables: {log: {from: "*.csv"}}}
          flow: {type: eventlog, events: [{table: raw.log, case: id, activity: step, time: done}]}
    """)
    with scratch.open() as project:
        for day, cases in enumerate(("a", "b", "cde"), 1):
            scratch.write(f"{day}.csv", "\n".join(["id,step,done", *(f"{id},Pay,2024-01-0{day}" for id in cases)]))
            project.run()

        def kept(case):
            return project.log("flow").filter({"keep_events": {"case_id": [case]}}).cases()["case_id"].to_pylist()

        assert kept("a") == ["a"]
        monkeypatch.setattr(staging, "_SMALL_FILE_ROWS", 2)
        (cleaned,) = project.clean("flow")
        assert cleaned.files_after < cleaned.files_before and kept("b") == ["b"]


def test_the_sandbox_gets_the_same_cases(shop):
    figures = {"seconds": "sum(duration_seconds)", "region": "max(region)"}
    logs = [shop.filter({"has": "Check"}), shop.filter({"trim": ["Create", "Check"]})]
    query = "select count(*) as case_count, sum(duration_seconds) as seconds, max(region) as region from cases"
    limits = Limits(time=timedelta(minutes=1), memory_bytes=10**9, rows=10)
    found = query_each([log.selection.untrusted(query, ["cases"]) for log in logs], limits)
    assert found == [breakdown(log.selection, [], figures) for log in logs]
    assert found[1]["seconds"].to_pylist() == [4 * 3600]


def test_a_mean_whose_sum_exceeds_64_bits():
    micros = np.arange(100) + 250_000_000_000_000_001  # To the year 9999.
    waits = durations.Durations(np.array([100]), micros, np.zeros(100, np.int32))
    assert waits.figures(np.array([True])).mean_seconds == pytest.approx(statistics.mean(micros.tolist()) / 1e6)


def test_the_arrays_that_were_used_last_stay_within_the_limit():
    kept, made = ArrayCache(), []
    for key in "abacab":
        kept.get(key, lambda key=key: made.append(key) or np.zeros(100, np.uint8), 250)
        assert kept.nbytes <= 250
    assert made == list("abcb")
