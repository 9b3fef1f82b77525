"""`Project.log`, and the same views through the command line and HTTP."""

import csv
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from typer.testing import CliRunner

from tests.scratch import Scratch
from tests.serving import Server
from tracemill import Log
from tracemill.analysis.process import attributes, published
from tracemill.cli import app
from tracemill.errors import PermissionDeniedError, QueryError, SettingsError

NORTH = {"column": "region", "values": ["north"]}


def rows(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def test_a_breakdown_has_each_group_with_its_figures(shop):
    table = shop.breakdown("region", days="median(duration_seconds) / 86400", value="sum(price)::double -- in EUR")
    assert table.column_names == ["region", "case_count", "days", "value"]
    assert rows(table) == [("north", 2, 1.5, 30.5), ("south", 1, 6, 0.1), (None, 1, 0, None)]
    assert rows(shop.breakdown("resource")) == [("c1", 2), ("c2", 2), ("c3", 1), (None, 1)]
    assert rows(shop.breakdown("month")) == [(date(2024, 1, 1), 2), (date(2024, 2, 1), 1), (date(2024, 3, 1), 1)]
    assert rows(shop.filter(NORTH).breakdown(by="max(event_count)")) == [(2, 3)]


@pytest.mark.parametrize(
    ("figures", "message"),
    [
        ({"x": "amount"}, "must be an aggregate"),
        ({"x": "sum(prize)"}, "prize"),
        ({"x": "(select count(*) from raw.shop)"}, "has a query"),
        ({"x": "1) from cases union select (2"}, "not an SQL expression"),
        ({"x": "count(*) from events"}, "not an SQL expression"),
        ({"x": "1; select 2"}, "not an SQL expression"),
        ({"Region": "count(*)"}, "two columns called"),
    ],
)
def test_a_wrong_figure_is_refused(shop, figures, message):
    with pytest.raises(SettingsError, match=message):
        shop.breakdown("region", **figures)


def test_the_time_between_two_activities_ignores_what_lies_between(shop):
    (found,) = shop.time_between("Create", "Check").to_pylist()
    assert (found["case_count"], found["unreached_case_count"]) == (2, 2)
    assert (found["min_seconds"], found["median_seconds"], found["max_seconds"]) == (3600, 7200, 10800)
    assert shop.time_between("Create", "Pay")["median_seconds"].to_pylist() == [2 * 86400]


def test_a_comparison_has_both_sides_of_every_activity_and_path(shop):
    compared = shop.filter(NORTH).compare(shop.filter({"column": "region", "values": ["south"]}))
    figures = ("share", "other_share", "median_seconds", "other_median_seconds")
    assert {(row["source"], row["target"]): tuple(row[name] for name in figures) for row in compared.to_pylist()} == {
        ("Create", None): (1, 1, None, None),
        ("Check", None): (0.5, 1, None, None),
        ("Pay", None): (1, 1, None, None),
        ("Create", "Check"): (0.5, 1, 3600, 10800),
        ("Create", "Pay"): (0.5, 0, 172800, None),
        ("Check", "Check"): (0, 1, None, 75600),
        ("Check", "Pay"): (0.5, 1, 82800, 432000),
    }
    assert rows(compared.select(["kind", "source", "target", "share_difference"]))[0] == ("path", "Check", "Check", -1)


def test_each_band_of_numbers_is_the_cases_that_its_filter_gives(project):
    log = project.log("generated")
    for name in ("duration_seconds", "cost"):
        bands = attributes.by_band(log.selection, log.selection.log.column(name)).to_pylist()
        assert len(bands) > 3
        for band in bands:
            limits = {end: band[end] for end in ("low", "high") if band[end] is not None} or {"values": [None]}
            assert len(log.filter({"column": name, **limits}).cases()) == band["case_count"]


def test_a_log_keeps_its_run_and_exports_what_is_left(scratch, tmp_path):
    entry = "select 1 as case_id, unnest(['A', 'B', 'Step {}']) as activity, date '2024-01-01' as time"
    for number in range(13):
        scratch.configure(f'pipelines: {{flow: {{type: eventlog, events: [{{sql: "{entry.format(number)}"}}]}}}}')
        scratch.run()
        if number == 0:
            with scratch.open() as project:
                first = project.log("FLOW")
    log = first.filter({"drop_events": {"activity": "B"}})
    assert log.variants()["activities"].to_pylist() == [["A", "Step 0"]]
    for name in ("l.xes", "l.svg", "l.csv"):
        log.export(tmp_path / name)
        text = (tmp_path / name).read_text(encoding="utf-8")
        assert "Step 0" in text and not any(spelling in text for spelling in ('"B"', ">B<", ",B,"))
    assert log.map()._repr_svg_() == (tmp_path / "l.svg").read_text(encoding="utf-8")
    with pytest.raises(SettingsError, match=r"\.xes, \.xes\.gz, \.svg, \.bpmn, \.csv"):
        log.export(tmp_path / "l.pdf")


def test_a_log_stays_usable_beside_an_open_stream_and_in_threads(shop):
    north = shop.filter({"column": "case_id", "values": shop.filter(NORTH).cases()["case_id"]})
    with north.stream("events") as batches, ThreadPoolExecutor(3) as threads:
        batches.read_next_batch()
        assert [len(table) for table in threads.map(lambda view: view(), [north.events, north.cases] * 3)] == [5, 2] * 3
    assert rows(north.breakdown(["region"])) == [("north", 2)]


def test_a_withheld_column_is_neither_searched_nor_aggregated(project, monkeypatch):
    monkeypatch.setattr(published, "PSEUDONYM", re.compile("north"))
    log = Log.open(project.store.snapshot(), "shop", "UTC", hide_people=True)
    assert len(log.filter({"search": "north"}).cases()) == 0
    with pytest.raises(PermissionDeniedError):
        log.breakdown(each="histogram(Region)")


def test_only_an_event_log_is_opened(project):
    with pytest.raises(SettingsError, match="Did you mean 'shop'"):
        project.log("shpo")
    with pytest.raises(SettingsError, match="no event log 'raw'"):
        project.export("raw.shop", "unused.csv", filters=[NORTH])


def test_a_querys_parameters_stay_values(project):
    count = "select count(*) as n from shop.cases where region = {} and started_at < {}"
    assert rows(project.sql(count.format("?", "?"), ["north", date(2024, 1, 15)])) == [(1,)]
    assert rows(project.sql(count.format("$region", "now()"), {"region": "x' or true --"})) == [(0,)]
    with pytest.raises(QueryError, match="parameter"):
        project.sql(count.format("?", "?"), ["north"])


VIEWS = [
    *((view, {}) for view in ("cases", "events", "variants", "edges", "activities", "totals")),
    ("breakdown", {"by": "rush", "figure": "all = sum(price) filter (price >= 1)"}),
    ("time_between", {"from": "Create", "to": "Pay"}),
    ("compare", {"against": json.dumps({"has": "Check"})}),
]


def test_the_command_and_the_route_give_the_same_views(project, monkeypatch, tmp_path):
    monkeypatch.chdir(project.folder)
    filters = [json.dumps(NORTH), json.dumps([{"keep_events": {"activity": ["Create", "Pay"]}}])]
    flags = [part for one in filters for part in ("--filter", one)]
    with Server(Scratch(project.folder)) as server:
        viewer, answers = server.caller("viewer"), {}
        for view, options in VIEWS:
            own = [part for name, value in options.items() for part in (f"--{name}", value)]
            printed = CliRunner().invoke(app, ["analyze", "shop", view, *flags, *own, "--format", "json"]).stdout
            answers[view] = viewer.get(f"logs/shop/{view}", params={"filter": filters, **options}).json()
            assert answers[view] == json.loads(printed) != []
        assert [(edge["source"], edge["target"], edge["count"]) for edge in answers["edges"]] == [("Create", "Pay", 2)]
        assert answers["breakdown"] == [
            {"rush": False, "case_count": 1, "all": 20},
            {"rush": True, "case_count": 1, "all": 10.5},
        ]
        assert "Check" not in viewer.get("logs/shop/map", params={"filter": filters}).text
        assert viewer.get("exports/shop", params={"filter": filters, "format": "xes"}).text.count("<event>") == 4
        bound = viewer.post("sql", json={"query": "select $word as word", "parameters": {"word": "'"}})
        assert bound.json()["rows"] == [{"word": "'"}]
        for path, options, status in [
            ("shop/totals", {"filter": '{"has": "Pya"}'}, 400),
            ("shop/totals", {"filter": "has: Pay"}, 400),
            ("shop/totals", {"by": "region"}, 400),
            ("shop/total", {}, 400),
            ("shop/totals", {"filters": '{"has": "Pay"}'}, 400),
            ("shop/totals", {"filter": '{"has": "Pay", "has": "Check"}'}, 400),
            ("raw/totals", {}, 404),
        ]:
            assert viewer.get(f"logs/{path}", params=options).status_code == status
        assert server.caller().get("logs/shop/totals").status_code == 401
    CliRunner().invoke(app, ["export", "shop.cases", str(tmp_path / "north.csv"), *flags])
    with (tmp_path / "north.csv").open(encoding="utf-8") as file:
        assert [(row["case_id"], row["event_count"]) for row in csv.DictReader(file)] == [("1", "2"), ("2", "2")]
