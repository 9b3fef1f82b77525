"""What a log with a model publishes."""

import pytest

from tests.pipelines.conformance.models import bpmn
from tests.scratch import Scratch
from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog.conformance import search, tables

ORDER = bpmn("start Order and Goods and2 xor Pay end, and Bill and2, xor Cancel end")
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


def configure(scratch, cases, settings):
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
        patch.setattr("tracemill.pipelines.eventlog.tables.parts_needed", lambda *_: 2)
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
        ("Cancel", "Cancel", None, "unmatched"),
        (None, None, "Block", "not_in_model"),
        (None, None, "Note", "ignored"),
    ]
    skipped, extra, misspelt = built.warnings
    assert "can only be skipped: 'Cancel'" in skipped and "always extra: 'Block'" in extra
    assert "`ignore` names 'Nothing'" in misspelt


def test_a_changed_file_rebuilds_the_log_and_limits_are_reported(scratch, monkeypatch, tmp_path):
    configure(scratch, {"short": "Order Pay", "long": "Pay Bill Goods Order " * 6}, "    model: order.bpmn")
    monkeypatch.setattr(search, "MAX_STATES", 400)
    with scratch.open() as project:
        assert "the case 'long' cannot be aligned within the limit" in list(project.run())[-1].warnings[-1]
        assert not list(project.run("flow"))
        project.backup(tmp_path / "backup")
        assert (tmp_path / "backup/order.bpmn").read_text() == ORDER
        scratch.write("order.bpmn", ORDER.replace('name="Pay"', 'name="PAY"'))
        monkeypatch.setattr(tables, "MAX_UNALIGNED_VARIANTS", 0)
        with pytest.raises(SettingsError, match=r"order\.bpmn: the case 'long' cannot be aligned"):
            project.run("flow")
        (scratch.folder / "order.bpmn").unlink()
        with pytest.raises(SettingsError, match=r"The model order\.bpmn cannot be read"):
            project.run("flow")
    query = "select case_id, deviation_count, text from flow.cases, flow.model order by 1"
    assert [(*row[:2], 'name="Pay"' in row[2]) for row in scratch.rows(query)] == [
        ("long", None, True),
        ("short", 2, True),
    ]
