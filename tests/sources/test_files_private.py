"""No error quotes what may be a private value."""

import traceback

import pytest

from tests.sources.test_files import Received
from tracemill.errors import DataError, TracemillError
from tracemill.sources.conditions import Verbatim
from tracemill.sources.files import Folder
from tracemill.sources.protocol import FileFormat, Selection

EVENT = '<log><event><string key="who" value="{}"/>{}</event></log>'


def failure(folder, name, content, private, where=None, **types):
    (folder / name).write_text(content)
    selection = Selection(
        table=name, private=private, condition=where and Verbatim(where), file_format=FileFormat(types=types)
    )
    with pytest.raises(TracemillError) as caught:
        Folder(folder).read(selection, Received())
    return "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("name", "content", "options", "secret", "told"),
    [
        ("a.csv", "id;who\n1;Ann\n", {"who": "bigint"}, "Ann", "line 2, column 'who': a private value cannot be read"),
        ("a.csv", "id;who\n1;1,977\n", {"who": "double"}, "1,977", "a private value could hold a decimal mark"),
        ("a.csv", "id;who\n1;19,77\n2;19.77\n", {"who": "double"}, "19,77", "a private value and a private value do"),
        ("a.csv", "id;who\n1;3/4/1977\n", {"who": "date"}, "4/1977", "a private value could have the day or the month"),
        ("a.csv", "id;who\n1;13/4/1977\n2;4/13/1977\n", {"who": "date"}, "/1977", "but a private value the month"),
        ("a.csv", "id;who\n1;Bo\n2;Cy\n3;Ann;x\n4;Di\n", {}, "Ann", "line 4: [private] has 3 cells"),
        ("a.csv", "id;who;\n" + "1;Bo;\n" * 300 + "2;;Ann\n", {}, "Ann", "line 302: [private] stands in column 3"),
        ("a.csv", "id;who\n1;Ann\n", {"where": "who::int > 0"}, "Ann", "`where` failed"),
        ("a.jsonl", '{"who": "Ann"\n', {}, "Ann", "[private] is not JSON"),
        ("a.jsonl", '["Ann"]\n', {}, "Ann", "line 1: [private] is not an object"),
        ("a.json", '[{"who": {"Ann": 1, "Ann": 2}}]', {}, "Ann", "line 1: [private] occurs twice"),
        ("a.xes", EVENT.format("Bo", '<string key="who" value="Ann"/>'), {}, "Ann", "'who' is both [private]"),
        ("a.xes", EVENT.format("Bo&Ann;", ""), {}, "Ann", "line 1: the XML is cut off"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_place_is_named_and_the_value_is_not(tmp_path, name, content, options, secret, told):
    assert secret in failure(tmp_path, name, content, (), **options)
    discreet = failure(tmp_path, name, content, ("WHO",), **options)
    assert secret not in discreet and told in discreet


def test_what_cannot_be_private_is_still_quoted(tmp_path):
    assert "'one' cannot be read" in failure(tmp_path, "a.csv", "id;who\none;Ann\n", ("who",), id="bigint")
    assert '"whom" not found' in failure(tmp_path, "a.csv", "id;who\n1;Ann\n", ("who",), "whom = 'x'")


def test_the_run_history_keeps_no_private_value(scratch):
    scratch.configure("""
        sources: {drop: {type: files, path: .}}
        pipelines: {raw: {type: extract, source: drop, tables: {staff: {types: {born: date}, pseudonymize: born}}}}
    """)
    scratch.write("staff.csv", "id,born\n1,31.02.1977\n")
    with pytest.raises(DataError, match="line 2, column 'born': a private value"):
        scratch.run()
    assert scratch.files_holding("a private value") and not scratch.files_holding("31.02.1977")
