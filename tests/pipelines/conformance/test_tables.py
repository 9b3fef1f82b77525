"""What a log with a model publishes."""

import pytest

from tests.pipelines.conformance.models import bpmn
from tests.scratch import Scratch
from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog import build
from tracemill.pipelines.eventlog.conformance import search, tables

ORDER = bpmn("start Order and Goods and2 Pay end, and Bill and2")
CASES = {
    "good": "order Invoice Note Goods Pay",
    "skips": "order Invoice Pay",
    "skips too": "order Invoice Pay",
    "extra": "order Block Goods Invoice Pay",
    "open": "order Goods",
}
SETTINGS = """
    closed_by: Pay
    model: {file: order.bpmn, ignore: [Note, Nothing], activities: {Bill: Invoice}}
    measures: {points: {sql: deviation_count * 10}}
    checks: {conforms: {sql: fitness = 1}}
"""


def configure(scratch, cases, settings, more=""):
    rows = (
        f"{case},{step},2024-01-01 {hour:02}:{minute},{phase}\n"
        for case, steps in cases.items()
        for hour, step in enumerate(steps.split())
        for minute, phase in (("00", "start"), ("30", "complete"))
    )
    scratch.write("log.csv", "id,step,at,phase\n" + "".join(rows))
    scratch.write("order.bpmn", ORDER)
    scratch.configure(f"""
sources: {{drop: {{type: files, path: .}}}}
pipelines:
  raw: {{type: extract, source: drop, tables: {{log: {{from: log.csv}}}}}}
  {more}
  flow:
    type: eventlog
    events:
      - {{table: raw.log, case: id, activity: step, time: at, lifecycle: phase}}
{settings}""")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    scratch = Scratch(tmp_path_factory.mktemp("conformance"))
    configure(scratch, CASES, SETTINGS)
    with pytest.MonkeyPatch.context() as patch, scratch.open() as project:
        patch.setattr(build, "parts_needed", lambda *_: 2)
        scratch.warnings = list(project.run())[-1].warnings
    return scratch


def test_fitness_is_a_column_like_any_other(built):
    assert built.rows("select case_id, deviation_count, fitness, points, conforms from flow.cases order by 1") == [
        ("extra", 1, 1 - 1 / 9, 10, "violated"),
        ("good", 0, 1, 0, "met"),
        ("open", 0, 1, 0, "met"),
        ("skips", 1, 1 - 1 / 7, 10, "violated"),
        ("skips too", 1, 1 - 1 / 7, 10, "violated"),
    ]
    assert not built.cli("check").stderr


def test_a_filtered_log_has_the_deviations_of_its_cases(built):
    with built.open() as project:
        kept = project.log("flow").filter({"column": "case_id", "values": ["extra", "skips"]})
        rows = kept.filter({"drop_events": {"activity": ["order"]}}).deviations().to_pylist()
    assert [tuple(row.values()) for row in rows] == [
        ("extra", "extra", "Block", 2, "Order"),
        ("skips", "skipped", "Goods", 3, "Goods"),
    ]


def test_leftovers_are_published_and_reported(built):
    assert built.rows("from flow.model_labels where status <> 'matched' or label <> activity") == [
        ("Order", "Order", "order", "matched"),
        ("Bill", "Bill", "Invoice", "matched"),
        (None, None, "Block", "not_in_model"),
        (None, None, "Note", "ignored"),
    ]
    extra, misspelt = built.warnings
    assert "always extra: 'Block'" in extra and "`ignore` names 'Nothing'" in misspelt


def test_a_changed_file_rebuilds_the_log_and_a_broken_one_leaves_it(scratch):
    configure(scratch, {"1": "Order Pay"}, "    model: order.bpmn")
    scratch.run()
    assert scratch.run("flow") is None
    scratch.write("order.bpmn", bpmn("start Order Pay Archive end"))
    assert "can only be skipped: 'Archive'" in scratch.run("flow").warnings[0]
    (scratch.folder / "order.bpmn").unlink()
    assert "The model order.bpmn cannot be read" in scratch.cli("run", "flow", status=2).stderr
    assert scratch.rows("select activity, seq, 'Archive' in text from flow.deviations, flow.model") == [
        ("Archive", 3, True)
    ]


def test_a_few_cases_past_the_limit_are_left_empty_and_many_fail_the_run(scratch, monkeypatch):
    configure(scratch, {"short": "Order Goods Bill Pay", "long": "Pay Bill Goods Order " * 6}, "    model: order.bpmn")
    monkeypatch.setattr(search, "MAX_STATES", 300)
    scratch.run("raw")
    assert scratch.rows("select case_id, deviation_count from flow.cases order by 1") == [("long", None), ("short", 0)]
    monkeypatch.setattr(tables, "MAX_UNALIGNED_VARIANTS", 0)
    with pytest.raises(SettingsError, match="order.bpmn: 1 cases, such as 'long', cannot be aligned within the limit"):
        scratch.run("flow", full=True)
