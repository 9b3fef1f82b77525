import pytest

from tracemill.errors import SettingsError

SOURCES = 'sources: {erp: {type: sql, url: "sqlite:///a.db"}, drop: {type: files, path: in}}\n'


def table(settings, source="erp"):
    pipeline = f"pipelines:\n  raw:\n    type: extract\n    source: {source}\n"
    return f"{SOURCES}{pipeline}    tables:\n      orders:\n        {settings}\n"


def entry(settings):
    return table("key: id") + f"  flow:\n    type: eventlog\n    events:\n      - {settings}\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 1\ntimezon: UTC", "line 2: timezon: unknown key. Did you mean 'timezone'?"),
        ("version: 2", "line 1: version: this should be 1, not 2."),
        ("timezone: Berlin", "'Berlin' is not a time zone"),
        ("- a\n- b", "line 1: this should be keys with values."),
        ("name: a\n  b: c", "line 2: mapping values are not allowed here"),
        ("sources: {a: {type: sqll}}", "sources.a.type: unknown type 'sqll'. Did you mean 'sql'?"),
        ("sources: {a: {type: sql}}", "sources.a: `url` is missing."),
        (table("curser: a"), "line 8: pipelines.raw.tables.orders.curser: unknown key. Did you mean 'cursor'?"),
        (table("form: a"), "Did you mean 'from'?"),
        (table("{cursor: a, lookback: soon}"), "lookback: 'soon' is not a duration"),
        (table("parent: {table: order, by: {a: b}}"), "line 8: pipelines.raw.tables.orders.parent: 'order' is not in"),
        (table("parent: {table: orders, by: {a: b}}"), "parents form a circle"),
        (table("key: id", "erb"), "line 5: pipelines.raw.source: there is no source 'erb'. Did you mean 'erp'?"),
        (table("types: {a: text}"), "line 8: pipelines.raw.tables.orders.types: it applies to files only"),
        (table("types: {a: numbr}", "drop"), "numbr"),
        (table("key: id").replace("orders", "../x"), "a name has up to 100 letters"),
        (table("key: id").replace("raw", "meta"), "pipeline named 'meta'"),
        (
            entry("{table: raw.orders, case: id, activity: a}"),
            "line 12: pipelines.flow.events[1]: `table` needs `time`",
        ),
        (entry("{table: raw.orders, case: id, activity: {valu: a}, time: t}"), "Did you mean 'value'?"),
        (entry("{table: row.orders, case: id, activity: a, time: t}"), "no pipeline 'row'. Did you mean 'raw'?"),
        (entry("sql: selec 1"), "line 12: pipelines.flow.events[1].sql: Parser Error"),
        (entry("sql: drop table raw.orders"), "one query that only reads"),
        (entry("sql: from flow.events"), "pipelines read each other: flow > flow"),
        ('name: "D:\\temp\\rec"', "line 1: this path holds a control character. Inside double quotes"),
        ('name: "C:\\Users"', "so put a path in single quotes"),
        ("name: \u201cAcme\u201d", "line 1: a value starts with a curly quote"),
        ('name: "\\ud800"', "line 1: an escape is half of a character"),
        ("version: 1\nname:\xa0a\ntimezone: UTC", "Line 2 has a no-break space"),
        ("version: 1\nname: a\x1b", "line 2: it holds a control character"),
        ("name: a\n---\nname: b", "line 2: a second document starts here"),
        ("name: !!set a", "line 1: this tag (!!) has no use here"),
        pytest.param("a: " + "[" * 5000 + "]" * 5000, "nests more than 50 levels", id="deep"),
        pytest.param("#" * 1_000_001, "is over 1,000,000 bytes", id="large"),
        pytest.param(
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(30)),
            "Use fewer aliases",
            id="aliases",
        ),
    ],
)
def test_a_mistake_is_explained(scratch, text, message):
    scratch.configure(text)
    with pytest.raises(SettingsError) as refusal:
        scratch.open()
    assert message in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "sources: {a: {type: sql, url: x, password: hunter22, password: hunter22}}",
        "sources: {a: {type: sql, url: [hunter22]}}",
        'sources: {a: {type: sql, url: "postgresql://u:hunter22@db/erp}}',
        "sources: {a: postgresql://u:hunter22@db/erp}",
        "sources: {a: {type: sap, password: *hunter22}}",
    ],
)
def test_a_mistake_does_not_show_a_password(scratch, text):
    scratch.configure(text)
    with pytest.raises(SettingsError) as refusal:
        scratch.open()
    assert "hunter22" not in str(refusal.value)


def test_only_a_run_needs_the_sources_password(scratch):
    scratch.extract("orders: {}", url="postgresql://u:${NOT_SET_ANYWHERE}@127.0.0.1/erp")
    assert scratch.rows("from meta.runs") == []
    with pytest.raises(SettingsError, match="NOT_SET_ANYWHERE"):
        scratch.run()


def test_leading_zeros_and_words_like_no_stay_text(scratch):
    typed = ("007", "no", "2024", "1.10", "-0.50", "12e3", "0x1F", "1_000", "+49", "2024-01-04", ".inf")
    scratch.configure(table(f"columns: [{', '.join(typed)}]"))
    assert scratch.open().settings.pipelines["raw"].tables["orders"].columns == typed


@pytest.mark.parametrize(
    "text",
    [
        "sources: {erp: {type: sql, url: postgresql://reader:open,sesame@db/erp}}",
        "pipelines: {raw: {type: extract, source: drop, tables: {log: {types: {cost: decimal(12,2)}}}}}",
    ],
)
def test_a_value_cut_by_a_comma_is_explained_and_not_quoted(scratch, text):
    scratch.configure(text)
    with pytest.raises(SettingsError, match="a comma ends a value") as raised:
        scratch.open()
    assert "sesame" not in str(raised.value)
