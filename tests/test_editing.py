"""An edit of a settings file changes what it is asked to, and no other byte."""

import os
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tracemill.demo import write_erp, write_settings
from tracemill.errors import EditConflictError, SettingsError, StoreError
from tracemill.project.settings import ProjectSettings
from tracemill.project.settings_file.editing import edit_settings, edited, read_document, revision_of
from tracemill.project.settings_file.reading import parse_document, plain
from tracemill.project.starter import write_starter

GONE = object()
SETTINGS = """\
# Ask before a change.
sources:
  erp: {type: sql,   url: 'sqlite:///erp.db'}
pipelines:
  raw:
    type: extract
    source: erp  # the copy
    tables:
      orders:
"""


def put(path, value):
    def change(document):
        *parents, last = (int(key) if key.isdigit() else key for key in path.split("."))
        for key in parents:
            document = document[key]
        if value is GONE:
            del document[last]
        else:
            document[last] = value

    return change


def said(text):
    return plain(parse_document(text, ""), "")


NIGHTLY = put("pipelines.raw.schedule", "0 2 * * *")
EDITS = {
    "a value keeps its blanks and comment": ("a:   1    # one\nb: 2\n", put("a", 100), "a:   100    # one\nb: 2\n"),
    "and its double quotes": ('a: "x"\n', put("a", "y"), 'a: "y"\n'),
    "text that looks like something else": (
        "a: x\n",
        put("a", ["007", "true", "a, b"]),
        "a: ['007', 'true', 'a, b']\n",
    ),
    "several lines": ("a: x\n", put("a", "one\ntwo"), 'a: "one\\ntwo"\n'),
    "numbers": ("a: 007\nb: 1\n", put("b", [0, 0.5, -1.25]), "a: 007\nb: [0, 0.5, -1.25]\n"),
    "1 is not true": ("a: 1\n", put("a", True), "a: true\n"),
    "a bare key": ("a:  # later\nb:\n", put("a", {"k": ["id"]}), "a: {k: [id]}  # later\nb:\n"),
    "a literal": ("a: |\n  x\n  y\n\n# b\nb: 1\n", put("a", "z"), "a: z\n\n# b\nb: 1\n"),
    "a comment behind >-": ("a: >-  # note\n  x # y\nb: 1\n", put("a", "z"), "a: z  # note\nb: 1\n"),
    "lines stay lines": (
        "a: >-  # note\n    x\n  # below\nb: 1\n",
        put("a", "select 1\n\n  from t\n"),
        "a: |  # note\n    select 1\n\n      from t\n  # below\nb: 1\n",
    ),
    "a literal in a list": ("a:\n- |  # note\n  x\n", put("a.0", 1), "a:\n- 1  # note\n"),
    "new lines": ("a: 1\n", put("b", [{"sql": "x\ny"}]), "a: 1\nb:\n  - sql: |-\n      x\n      y\n"),
    "unless they would take in a comment": ("a: 1\n\n    # c\n", put("b", "x\ny"), 'a: 1\nb: "x\\ny"\n\n    # c\n'),
    "a renamed key": (
        "t:\n  # about\n  a:  # a\n    x: 1  # x\n    y: 2\n  c: {}\n",
        put("t", {"b": {"x": 1, "y": 3}, "c": {}}),
        "t:\n  # about\n  b:  # a\n    x: 1  # x\n    y: 3\n  c: {}\n",
    ),
    "renamed in JSON": ('{"a":1}', lambda document: document.update(b=document.pop("a")), "{b: 1}"),
    "a list becomes its item": ("a:\n  - x  # x\n  - '# y'\nb: 1\n", put("a", "x"), "a: x\n  # x\nb: 1\n"),
    "so does one in brackets": ("a: [x,  # x\n  y]  # a\n", put("a", "x"), "a: x  # a\n  # x\n"),
    "keys that move into a group": (
        "a:\n  x: 1  # x\n  y: 2  # y\n",
        put("a", {"any": [1, 2]}),
        "a:\n  any: [1, 2]\n  # x\n  # y\n",
    ),
    "after a literal": ("a:\n  q: |\n    x\n\nb: 1\n", put("a.r", 1), "a:\n  q: |\n    x\n  r: 1\n\nb: 1\n"),
    "added before the next section's comment": (
        "a:\n  x: 1  # x\n\n# about b\nb: 2\n",
        put("a.y", 2),
        "a:\n  x: 1  # x\n  y: 2\n\n# about b\nb: 2\n",
    ),
    "added after a key that is commented out": (
        "a:\n  x:\n    k: 1\n    # where: old\nb: 2\n",
        put("a.y", 2),
        "a:\n  x:\n    k: 1\n    # where: old\n  y: 2\nb: 2\n",
    ),
    "removed, but not the comment after it": (
        "a:\n  x: 1\n  y:  # y\n    k: [1]  # k\n\n# about b\nb: 2\n",
        put("a.y", GONE),
        "a:\n  x: 1\n\n# about b\nb: 2\n",
    ),
    "nor those round it": ("a: 1\n# b\nb: 2\n# c\nc: 3\n", put("b", GONE), "a: 1\n# b\n# c\nc: 3\n"),
    "removed between blank lines": ("a: 1\n\nb: 2\n\nc: 3\n", put("b", GONE), "a: 1\n\nc: 3\n"),
    "the only entry": ("a:  # a\n  x: 1\n# b\nb: 2\n", put("a.x", GONE), "a: {}  # a\n# b\nb: 2\n"),
    "a block becomes text": ("s:\n  at: 2030-01-01\nb: 2\n", put("s", "on-upload"), "s: on-upload\nb: 2\n"),
    "four blanks": (
        "t:\n    a:\n        k: 1\n",
        put("t.b", {"k": [1, 2]}),
        "t:\n    a:\n        k: 1\n    b:\n        k: [1, 2]\n",
    ),
    "like its neighbour": ("t:\n  a: {k: 1}\n", put("t.b", {"k": 2}), "t:\n  a: {k: 1}\n  b: {k: 2}\n"),
    "an empty section unfolds": (
        "p: {}  # none\n#  example\n",
        put("p.raw", {"type": "extract", "tables": {"a": {}}}),
        "p:  # none\n  raw:\n    type: extract\n    tables:\n      a: {}\n#  example\n",
    ),
    "flow, added": ("a: { x: 1,  y: 2 }  # a\n", put("a.z", 3), "a: { x: 1,  y: 2,  z: 3 }  # a\n"),
    "flow, removed": ("a: {x: 1, y: [2], z: 3}\n", put("a.z", GONE), "a: {x: 1, y: [2]}\n"),
    "flow, last comma": ("a: {x: 1, }\n", put("a.y", 2), "a: {x: 1, y: 2, }\n"),
    "flow, bare key": ("a: {x, y: }\n", put("a", {"x": 1, "y": 2}), "a: {x: 1, y: 2 }\n"),
    "flow, wrapped": ("a: [x, y,\n    z]\n", put("a.0", "w"), "a: [w, y,\n    z]\n"),
    "flow, comments": (
        "a: [\n  x,  # x\n  y,  # y\n  # z\n  z  # last\n]\n",
        put("a", ["x", "z", "new"]),
        "a: [\n  x,  # x\n  # z\n  z,  # last\n  new\n]\n",
    ),
    "JSON": ('{"a": {"b": 1}}', put("a.b", 2), '{"a": {"b": 2}}'),
    "a list that is not indented": ("a:\n- x\nb: 1\n", put("a", ["x", "y"]), "a:\n- x\n- y\nb: 1\n"),
    "the key behind a dash": ("a:\n  - x: 1\n    y: 2  # y\n", put("a.0.x", GONE), "a:\n  - y: 2  # y\n"),
    "items move with their comments": (
        "a:\n  # x\n  - {n: x}\n  # y\n  - n: y  # why\n",
        lambda document: document["a"].reverse(),
        "a:\n  # y\n  - n: y  # why\n  # x\n  - {n: x}\n",
    ),
    "no last line end": ("a: 1", put("b", 2), "a: 1\nb: 2"),
    "only comments": ("# nothing\n", put("a", 1), "# nothing\na: 1\n"),
    "document markers": ("---\na: 1\n...\n", put("b", 2), "---\na: 1\nb: 2\n...\n"),
    "byte order mark": ("\ufeffä: 😀\nb: 1\n", put("b", "ü"), "\ufeffä: 😀\nb: ü\n"),
    "beside anchors": ("a: &k [id]\nb: *k\nc: 1\n", put("c", 2), "a: &k [id]\nb: *k\nc: 2\n"),
    "an alias alone": ("a: &k {x: 1}\nb: *k\n", put("b.x", 2), "a: &k {x: 1}\nb: {x: 2}\n"),
    "an anchor alone": ("a: &k\n  x: 1\nb: *k\n", put("a.x", 2), "a: &k\n  x: 2\nb: {x: 1}\n"),
    "an anchored scalar": ("a: &k 1\nb: *k\n", put("a", 2), "a: &k 2\nb: 1\n"),
    "over a merge": (
        "a: &k {x: 1, y: 1}\nb:\n  <<: *k\n",
        put("b.x", 2),
        "a: &k {x: 1, y: 1}\nb:\n  <<: *k\n  x: 2\n",
    ),
}


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
@pytest.mark.parametrize(("before", "change", "after"), EDITS.values(), ids=EDITS)
def test_only_the_change_is_written(before, change, after, newline):
    if "\n" in before:
        before, after = before.replace("\n", newline), after.replace("\n", newline)
    assert edited(before, change, "f") == after


@pytest.mark.parametrize("change", [put("a", GONE), put("b.x", GONE), put("a.new", 1)])
def test_a_change_that_an_anchor_would_carry_further_is_refused(change):
    with pytest.raises(SettingsError, match="shared through an anchor"):
        edited("a: &k {x: 1}\nb: {<<: *k, y: 2}\n", change, "f")


def demo(folder):
    write_erp(folder / "erp.db", [])
    write_settings(folder)


def from_a_file(folder):
    (folder / "log.csv").write_text("case,activity,time\n1,Order,2024-01-01 10:00\n")
    write_starter(folder, str(folder / "log.csv"))


def from_a_template(folder):
    write_starter(folder, template="sap-o2c")


@pytest.mark.parametrize("write", [demo, from_a_file, from_a_template])
def test_the_files_that_tracemill_writes_stay_as_they_are(tmp_path, write):
    write(tmp_path)
    file = tmp_path / "tracemill.yaml"
    before, (document, revision) = file.read_bytes(), read_document(file)
    name, pipeline = next(iter(document["pipelines"].items()))
    last = f"pipelines.{name}.tables.{list(pipeline['tables'])[-1]}"
    added = {f"pipelines.{name}.stale_after": "1d", f"pipelines.{name}.tables.more": {}, f"{last}.timezone": "UTC"}
    revision = edit_settings(file, ProjectSettings, lambda it: [put(*one)(it) for one in added.items()], revision)
    rest, count = re.subn(rb"(?m)^ +(stale_after: 1d|more: {}|timezone: UTC)\n|, timezone: UTC", b"", file.read_bytes())
    assert (rest, count) == (before, 3)
    edit_settings(file, ProjectSettings, lambda it: [put(path, GONE)(it) for path in added], revision)
    assert file.read_bytes() == before


def test_a_first_pipeline_goes_above_the_example_in_an_empty_project(tmp_path):
    write_starter(tmp_path)
    file = tmp_path / "tracemill.yaml"
    before = file.read_text()
    after = edited(before, put("pipelines.raw", {"type": "extract", "source": "erp", "tables": {"a": {}}}), "f")
    new = "pipelines:\n  raw:\n    type: extract\n    source: erp\n    tables:\n      a: {}\n"
    assert after == before.replace("pipelines: {}\n", new)


MIXED = """\
# top
a:   # a
    b: [1, {c: x},   # one
        2]
    d:
    - e: |
        text

      f:
    # between
    -   - 1
        - 2
    - {g: 1, }
h: {}
# end
"""
PATHS = ["a", "a.b", "a.b.0", "a.b.1.c", "a.b.2", "a.d", "a.d.0", "a.d.0.e", "a.d.0.f", "a.d.1.0", "a.d.2.g", "h"]
texts = st.text(max_size=6) | st.text("-?:,[]{}#&*!|>'\"%@` \n\\0.a~=", max_size=4)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.sampled_from(PATHS), st.just(GONE) | values)
def test_any_value_is_read_back_as_it_was_put(path, value):
    wanted = said(MIXED)
    put(path, value)(wanted)
    after = edited(MIXED, put(path, value), "f")
    assert said(after) == wanted
    assert after.startswith("# top\n") and after.endswith("# end\n")


COMMENTED = """\
a:  # 1
  b: {c: [x,  # 2
      y], d: 1,  # 3
      e: 2}  # 4
  f:
    - g: >-  # 5
        text
      h: 1  # 6
    - [1,  # 7
       2]
"""


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(["a", "a.b", "a.b.c", "a.f", "a.f.0", "a.f.0.g", "a.f.1"]), texts | st.just({"new": [1]}))
def test_no_comment_is_lost_when_a_value_is_replaced(path, value):
    after = edited(COMMENTED, put(path, value), "f")
    assert sorted(re.findall(r"# (\d)$", after, re.MULTILINE)) == list("1234567"), after


@pytest.fixture
def file(tmp_path):
    (tmp_path / "tracemill.yaml").write_text(SETTINGS)
    return tmp_path / "tracemill.yaml"


def test_a_file_from_windows_stays_one(file):
    def windows(text):
        return text.replace("\n", "\r\n").encode("utf-8-sig")

    file.write_bytes(windows(SETTINGS))
    assert edit_settings(file, ProjectSettings, NIGHTLY, read_document(file)[1]) == revision_of(file)
    assert file.read_bytes() == windows(SETTINGS + "    schedule: 0 2 * * *\n")


def test_someone_elses_edit_is_never_overwritten(file):
    revision, theirs = revision_of(file), SETTINGS.replace("orders", "items")
    file.write_text(theirs)
    with pytest.raises(EditConflictError, match="Someone else"):
        edit_settings(file, ProjectSettings, put("pipelines.raw.tables.orders.key", ["id"]), revision)
    assert file.read_text() == theirs
    with pytest.raises(EditConflictError):
        edit_settings(file, ProjectSettings, lambda document: (file.write_text(SETTINGS), NIGHTLY(document)))
    assert file.read_text() == SETTINGS


def test_an_invalid_result_is_not_written(file):
    with pytest.raises(SettingsError, match=r"line 10: pipelines\.raw\.schedule: 'often' is not a schedule"):
        edit_settings(file, ProjectSettings, put("pipelines.raw.schedule", "often"))
    assert file.read_text() == SETTINGS


def test_the_mode_stays_and_a_link_stays_a_link(file, tmp_path):
    link = tmp_path / "link.yaml"
    link.symlink_to(file)
    file.chmod(0o660)
    edit_settings(link, ProjectSettings, NIGHTLY)
    assert link.is_symlink() and "schedule" in file.read_text() and file.stat().st_mode & 0o777 == 0o660
    assert set(tmp_path.iterdir()) == {file, link}


def test_the_owner_stays(file):
    others = [group for group in os.getgroups() if group != file.stat().st_gid]
    if os.geteuid() != 0 and not others:
        pytest.skip("It takes root, or a second group.")
    owner = (1234, 5678) if os.geteuid() == 0 else (os.geteuid(), others[0])
    os.chown(file, *owner)
    edit_settings(file, ProjectSettings, NIGHTLY)
    assert (file.stat().st_uid, file.stat().st_gid) == owner


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anything")
def test_a_read_only_file_is_left_alone(file):
    file.chmod(0o444)
    with pytest.raises(StoreError, match="read-only"):
        edit_settings(file, ProjectSettings, NIGHTLY)
    assert file.read_text() == SETTINGS
