"""What was erased stays in no Parquet file, not even in a dictionary that no row refers to."""

from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipelines.test_taskmining import TASK, configure, event, labeled, send
from tracemill.pipelines.taskmining.derived import batch, derivation

SETTINGS = f"batch_rows: 2, {TASK}"


def stored_text(scratch):
    """Every text in every table's files, with the whole of each dictionary and the statistics."""
    found = []
    for file in scratch.folder.rglob("*.parquet"):
        if file.parent.name != "_delta_log":
            texts = [column.name for column in pq.read_schema(file) if column.type == pa.string()]
            table = pq.ParquetFile(file, read_dictionary=texts).read(texts)
            found += [chunk.dictionary.to_pylist() for column in table.columns for chunk in column.chunks]
            found.append(pq.read_metadata(file).to_dict())
    return str(found)


def load_two_people(scratch, *, still_working):
    """Returns the pseudonym of the one who is to be erased."""
    now = datetime.now(UTC)
    theirs = {"SystemUser": "leaver", "ProcessName": "zebra.exe", "URL": "https://zebra.example/"}
    configure(scratch, SETTINGS)
    send(
        scratch,
        *(event(id, now - timedelta(days=40), "Invoice zebra", **theirs) for id in "ab"),
        *(event(id, now - timedelta(days=2), "Invoice 7") for id in "cd"),
        *([event("e", now, "Invoice zebra", **theirs)] if still_working else []),  # It goes into a checkpoint.
    )
    return labeled(scratch, "UserId")[0]


def erase(scratch, how):
    if how == "forget":
        with scratch.open() as project:
            project.forget("desk", "leaver")
    else:
        configure(scratch, SETTINGS + ", privacy: {retain_days: 30}")
        scratch.run()


@pytest.mark.parametrize("how", ["forget", "retention"])
@pytest.mark.parametrize("old_version", ["did nothing", "loaded", "erased", "erased before a full run"])
def test_erased_values_stay_in_no_dictionary(scratch, monkeypatch, how, old_version):
    if old_version != "did nothing":
        monkeypatch.setattr(batch, "_without_unused_values", lambda rows: rows)
        monkeypatch.setattr(derivation, "_COMPACT_DICTIONARIES", "unknown to the old version")
    pseudonym = load_two_people(scratch, still_working=how == "forget")
    if old_version.startswith("erased"):
        erase(scratch, how)
        assert "zebra" in stored_text(scratch)
        monkeypatch.undo()
        scratch.run(full=old_version.endswith("full run"))
    else:
        monkeypatch.undo()
        erase(scratch, how)
    assert "zebra" not in stored_text(scratch) and pseudonym not in stored_text(scratch)
    assert labeled(scratch, "ActiveWindow") == ["Invoice 7"] * 2
    assert scratch.value("select count(*) from desk.Tasks_Join") == 2
    files = scratch.data_files("desk.TM_Labeled_Data")
    scratch.run()
    assert scratch.data_files("desk.TM_Labeled_Data") == files


@pytest.mark.slow
def test_forgetting_leaves_nothing_of_a_session_that_was_extended(scratch):
    configure(scratch, TASK)
    people = {"Invoice zebra": {"SystemUser": "leaver", "ProcessName": "zebra.exe"}, "Invoice 7": {}}
    for id in "ab":
        send(scratch, *(event(id, datetime.now(UTC), window, **own) for window, own in people.items()))
    pseudonym = labeled(scratch, "UserId")[0]
    erase(scratch, "forget")
    assert "zebra" not in stored_text(scratch) and pseudonym not in stored_text(scratch)
    assert labeled(scratch, "ActiveWindow") == ["Invoice 7"] * 2
