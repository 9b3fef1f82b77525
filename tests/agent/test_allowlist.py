"""What the allow-list lets the server ask for."""

from contextlib import closing

import pytest

from tests.sources.sql_support import SqliteFile, opened, read
from tracemill.agent.allowlist import with_allowlist
from tracemill.agent.settings import Allowance
from tracemill.errors import DataError, SourceError
from tracemill.sources.conditions import AllOf, AnyOf, Compare, HasParent, IsNull, Verbatim
from tracemill.sources.files import Folder
from tracemill.sources.protocol import FileFormat, Selection
from tracemill.sources.remote import wire

LISTED = {
    "*s": {},
    "people": {"columns": ["ID", "name"], "pseudonymize": "name", "where": "id > 1"},
    "Orders": {"pseudonymize": "buyer"},
    "codes": {"pseudonymize": "code"},
    "lists": {"columns": "gone"},
    "notes": {"pseudonymize": "auhtor"},
}


def limited(source, listed):
    return with_allowlist(source, {name: Allowance(**entry) for name, entry in listed.items()})


@pytest.fixture
def database(tmp_path):
    file = SqliteFile(tmp_path / "hr.db")
    file.execute("""
        create table people (id int, name text, salary int, primary key (id, salary));
        insert into people values (1, 'Ann', 10), (2, 'Bo', 20);
        create table orders (id int, buyer text);
        insert into orders values (7, 'Bo');
        create table items (id int, text text);
        create table notes (author text);
        create table lists (id int);
        create table codes (code int);
        insert into codes values ('Ann');
        create table payroll (id int);
    """)
    with opened(file) as source:
        yield limited(source, LISTED)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "people.csv").write_text("id,name,salary\n1,Ann,10\n")
    (tmp_path / "renamed.csv").write_text("id,person\n1,Ann\n")
    (tmp_path / "broken.csv").write_text("id,name\n1,Ann\n2,Bo,3\n")
    (tmp_path / "payroll.tsv").write_text("id\n1\n")
    listed = {"*.csv": {"pseudonymize": "name"}, "people.csv": {"columns": ["id", "name"]}}
    with closing(Folder(tmp_path)) as source:
        yield limited(source, listed)


def test_only_what_is_listed_is_shown(database):
    assert [table.name for table in database.tables()] == ["codes", "items", "lists", "notes", "orders", "people"]
    layout = database.describe("PEOPLE")
    assert ([column.name for column in layout.columns], layout.primary_key) == (["id", "name"], ())
    with pytest.raises(SourceError, match=r"no table 'payrolls'\.$"):
        database.describe("payrolls")


def test_what_is_listed_is_read(database):
    chosen = AllOf((Verbatim("id > 1"), Compare("id", "<", 9)))
    people = read(database, "people", chosen, private=("NAME",)).table
    assert (people.column_names, people["id"].to_pylist()) == (["id", "name"], [2])
    assert read(database, "orders", HasParent("people", (("buyer", "name"),), chosen), columns=("id",)).values() == [7]


@pytest.mark.parametrize(
    ("table", "columns", "condition", "refused"),
    [
        ("payroll", None, None, "the table 'payroll'"),
        ("people", ("Salary",), None, "the column 'Salary'"),
        ("people", None, None, "people.name in the clear"),
        ("people", (), None, "people.name in the clear"),
        ("main.orders", ("BUYER",), None, "orders.BUYER in the clear"),
        ("lists", None, None, "any column of lists"),
        ("notes", None, None, "no column 'auhtor' to pseudonymize"),
        ("people", ("id",), Verbatim("id > 1 and salary > 15"), "the `where`"),
        ("items", ("id",), Verbatim("id > 1"), "the `where`"),
        ("people", ("id",), AnyOf((AllOf((Compare("salary", ">", 15),)),)), "the column 'salary'"),
        ("people", ("id",), IsNull("name"), "a condition on people.name"),
        ("items", None, HasParent("payroll", (("id", "id"),), None), "the table 'payroll'"),
        ("items", None, HasParent("people", (("id", "salary"),), None), "the column 'salary'"),
        ("items", None, HasParent("people", (("text", "name"),), None), "pairing a readable column with people.name"),
        ("items", None, HasParent("people", (("id", "id"),), Compare("name", "=", "Bo")), "a condition on people.name"),
    ],
)
def test_the_rest_is_refused(database, table, columns, condition, refused):
    with pytest.raises(SourceError, match=f"does not permit .*{refused}"):
        read(database, table, condition, columns=columns)


def test_an_error_quotes_no_private_value_however_its_column_is_spelled(database):
    with pytest.raises(DataError, match="a private value does not fit"):
        read(database, "codes", private=("CODE",))


def test_files_are_limited_alike(folder):
    assert {file.name for file in folder.files("*")} == {"people.csv", "renamed.csv", "broken.csv"}
    assert read(folder, "people.csv", private=("name",)).table.column_names == ["id", "name", "_file", "_row"]
    assert read(folder, "people.csv", columns=("ID", "_row")).table.column_names == ["id", "_file", "_row"]
    with pytest.raises(DataError, match=r"line 3: \[private\] has 3 cells"):
        read(folder, "broken.csv", columns=("id",))


@pytest.mark.parametrize(
    ("name", "options", "refused"),
    [
        ("payroll.tsv", {}, "the table"),
        ("./people.csv", {}, "no file"),
        ("renamed.csv", {}, "no column 'name' to pseudonymize"),
        ("people.csv", {"columns": ("salary",)}, "the column 'salary'"),
        ("people.csv", {"file_format": FileFormat(header_line=2)}, "`header_line`"),
        ("people.csv", {"file_format": FileFormat(types={"name": "date"})}, "a type for people.csv.name"),
    ],
)
def test_no_way_of_reading_a_file_lifts_its_limits(folder, name, options, refused):
    with pytest.raises(SourceError, match=refused):
        read(folder, name, private=("name",), **options)


@pytest.mark.parametrize("condition", [Compare("id", "like", 1), AllOf((Compare("id", "=", (1, 2)),))])
def test_a_request_of_the_wrong_shape_is_refused(condition):
    with pytest.raises(SourceError, match="disagree on what a request is"):
        wire.decode_request({"method": "read", "argument": wire.encode(Selection(table="people", condition=condition))})
