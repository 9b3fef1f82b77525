"""A project that any release has stored can be read, rolled back and run on."""

import json
import tarfile
from importlib.metadata import version

import pytest

from tests.store.releases import make


def test_this_release_has_stored_a_project():
    assert (make.HERE / f"{version('tracemill')}.tar.xz").exists(), make.__doc__


@pytest.mark.parametrize("archive", sorted(make.HERE.glob("*.tar.xz")), ids=lambda archive: archive.name)
def test_a_stored_project_goes_on(scratch, archive):
    with tarfile.open(archive) as stored:
        stored.extractall(scratch.folder, filter="data")
    baskets, tasks = "select case_id from flow.cases order by 1", "select day(StartUTC) from desk.Task_Instances"
    attempts = "select task_id from batch.con where phase = 'past'"
    with scratch.open() as project:
        assert make.contents(project) == json.loads((scratch.folder / "contents.json").read_text())
        assert project.accounts.user("admin", make.PASSWORD).role == "admin"
        past = set(scratch.column(attempts))

        project.rollback("raw")
        project.rollback("desk")
        assert (scratch.column(baskets), scratch.column(tasks)) == (["1"], [1])

        make.add_steps(scratch, 3)
        read = {run.pipeline: run.rows_read for run in project.run()}
    assert (read["raw"], read["desk"]) == (5, 6), "from the stored cursor on; the undone upload and the pending one"
    assert scratch.column(baskets) == ["1", "2", "3"]
    assert sorted(scratch.column(tasks)) == [1, 2, 3]
    assert scratch.value("select count(distinct clerk) from raw.steps") == 1
    assert past and past <= set(scratch.column(attempts))
