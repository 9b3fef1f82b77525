from decimal import Decimal

import pytest

from tracemill import Observer
from tracemill.errors import DataError, SettingsError, SourceError, SourceUnavailableError


def configure(scratch, options=""):
    scratch.configure(f"""
        sources: {{drop: {{type: files, path: in}}}}
        pipelines: {{raw: {{type: extract, source: drop, tables: {{log: {{from: "*.csv", {options}}}}}}}}}
    """)


def notes(scratch):
    return scratch.rows("select id, note from raw.log order by all")


def test_a_changed_file_replaces_its_rows_and_a_removed_one_stays_until_full(scratch):
    configure(scratch)
    first = scratch.write("in/1.csv", "id,note\n1,a\n")
    scratch.write("in/2.csv", "id,note\n2,b\n3,c\n")
    scratch.run()
    assert scratch.run().rows_read == 0
    first.unlink()
    scratch.write("in/2.csv", "ID,Note,extra\n3,C,x\n")
    scratch.run()
    assert scratch.rows("select id, note, extra, _file, _row from raw.log order by id") == [
        ("1", "a", None, "1.csv", 1),
        ("3", "C", "x", "2.csv", 1),
    ]
    scratch.run(full=True)
    assert notes(scratch) == [("3", "C")]


def test_with_a_key_the_newest_files_row_wins_whenever_it_arrives(scratch):
    configure(scratch, "key: id")
    scratch.write("in/b.csv", "id,note\n1,monday\n2,monday\n", modified=1000)
    scratch.write("in/a.csv", "id,note\n2,wednesday\n3,wednesday\n", modified=3000)
    scratch.run()
    scratch.write("in/c.csv", "id,note\n1,tuesday\n2,tuesday\n", modified=2000)
    assert scratch.run().rows_read == 2
    assert notes(scratch) == [("1", "tuesday"), ("2", "wednesday"), ("3", "wednesday")]
    scratch.write("in/a.csv", "id,note\n3,thursday\n", modified=4000)
    scratch.run()
    assert notes(scratch) == [("1", "tuesday"), ("2", "tuesday"), ("3", "thursday")]


def test_a_key_twice_in_one_file_is_named(scratch):
    configure(scratch, "key: id")
    scratch.write("in/a.csv", "id,note\n1,a\n2,b\n1,c\n")
    with pytest.raises(DataError, match=r"a.csv: data rows 1 and 3 both have the key id = '1'"):
        scratch.run()


def test_new_types_reach_old_files_but_never_cost_a_removed_files_rows(scratch):
    configure(scratch)
    old = scratch.write("in/1.csv", "id;cost\n1;12,50\n")
    scratch.run()
    configure(scratch, "types: {cost: 'decimal(12,2)'}")
    scratch.run()
    assert scratch.value("select cost from raw.log") == Decimal("12.50")
    old.rename(old.with_name("2.csv"))
    configure(scratch, "types: {cost: double}")
    with pytest.raises(DataError, match=r"rows of 1.csv.*--full"):
        scratch.run()


def test_a_file_that_is_still_being_written_is_not_published(scratch):
    configure(scratch)
    scratch.write("in/1.csv", "id,note\n1,a\n")

    class Writer(Observer):
        def progress(self, *_):
            scratch.write("in/1.csv", "id,note\n1,a\n2,b\n")

    with pytest.raises(SourceUnavailableError, match="changed while it was read"):
        scratch.run(observer=Writer())


def test_pseudonyms_filters_and_mistakes(scratch):
    scratch.write("in/1.tsv", "id\n1\n")
    configure(scratch, "pseudonymize: nore")
    with pytest.raises(SourceError, match=r"no file matches '\*.csv'"):
        scratch.run()
    scratch.write("in/1.csv", "id,Note\n1,CLERK07\n2,other\n")
    with pytest.raises(SettingsError, match="Did you mean 'Note'"):
        scratch.run()
    configure(scratch, "pseudonymize: note, where: id = '1'")
    scratch.run()
    assert scratch.rows("select id, length(note) from raw.log") == [("1", 32)]
    assert scratch.files_holding("CLERK07") == []


def test_a_private_column_under_a_new_name_is_not_loaded_in_the_clear(scratch):
    configure(scratch, "pseudonymize: buyer")
    scratch.write("in/1.csv", "id,buyer\n1,CLERK07\n")
    scratch.write("in/2.csv", "id\n2\n")
    scratch.run()
    scratch.write("in/3.csv", "id,Purchaser\n3,CLERK07\n")
    for full in (False, True):
        with pytest.raises(
            DataError, match=r"3\.csv has no column 'buyer' to pseudonymize, but a new one, 'Purchaser'"
        ):
            scratch.run(full=full)
    configure(scratch, "pseudonymize: [buyer, purchaser]")
    scratch.run()
    assert scratch.value("select count(distinct coalesce(buyer, purchaser)) from raw.log") == 1
    assert scratch.files_holding("CLERK07") == []


@pytest.mark.parametrize("removed", [False, True])
def test_another_way_of_reading_reaches_the_files_that_are_there(scratch, removed):
    scratch.write("in/1.csv", "id,note\n1,ü\n")
    other = scratch.write("in/2.csv", "id,note\n2,b\n")
    configure(scratch, "encoding: cp1252")
    scratch.run()
    if removed:
        other.unlink()
    configure(scratch)
    scratch.run()
    assert notes(scratch) == [("1", "ü"), ("2", "b")]
    assert scratch.run().rows_read == 0


def test_a_renamed_file_gets_one_warning(scratch):
    configure(scratch)
    file = scratch.write("in/1.csv", "id,note\n1,a\n")
    scratch.run()
    file.rename(file.with_name("2.csv"))
    assert scratch.run().warnings == ["raw.log keeps the rows of 1.csv, no longer among its files, until --full."]
    assert scratch.run().warnings == []


def test_a_tab_can_be_named_as_the_delimiter(scratch):
    configure(scratch, "delimiter: tab")
    scratch.write("in/1.csv", "id\tnote\n1\ta,b\n")
    scratch.run()
    assert notes(scratch) == [("1", "a,b")]
