"""SQL, downloads and totals over HTTP."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.server.conftest import SETTINGS


def ask(caller, query, **options):
    return caller.post("sql", json={"query": query, **options})


def test_a_query_gives_exact_rows_and_says_when_it_is_cut(site):
    reply = ask(site.viewer, "select id, 12345678901234567890.10 as exact from raw.orders order by id", limit=1)
    assert reply.json(parse_float=str) == {
        "columns": ["id", "exact"],
        "truncated": True,
        "rows": [{"id": 1, "exact": "12345678901234567890.10"}],
    }
    assert ask(site.viewer, "from raw.orders", limit=1, format="csv").status_code == 400
    assert "'=1+1" in ask(site.viewer, "from raw.orders", format="csv").text


def test_columns_that_share_a_name_are_listed_as_the_rows_have_them(site):
    found = ask(site.viewer, "select 1 as a, 2 as a").json()
    assert [found["rows"][0][column] for column in found["columns"]] == [1, 2]


def test_a_body_that_is_not_marked_as_json_is_told_so(site):
    assert "Content-Type" in site.viewer.post("sql", data={"query": "select 1"}).json()["detail"]


def test_downloads(site):
    reply = site.viewer.get("exports/raw.orders")
    assert reply.headers["content-disposition"].endswith("raw.orders.csv")
    assert len(reply.text.splitlines()) == 3
    assert site.viewer.get("exports/flow", params={"format": "xes"}).text.count("<trace>") == 2
    assert "threshold of 0.5." in site.viewer.get("exports/flow?format=bpmn&noise=0.5").text
    assert site.viewer.get("exports/flow?format=bpmn&noise=20").status_code == 400
    assert site.viewer.get("exports/clicks?format=bpmn").status_code == 403


@pytest.mark.parametrize(
    "query",
    [
        "from read_text('{folder}/tracemill.yaml')",
        "from read_blob('{folder}/.tracemill/catalog.db')",
        "from read_parquet('{folder}/.tracemill/tables/desk/TM_Labeled_Data/*.parquet')",
        "select count(*) from raw.orders, read_parquet('{personal}')",
        "from glob('{folder}/*')",
        "from query_table('desk.TM_Labeled_Data')",
        "copy (select 1) to '{folder}/out.csv'",
        "select getenv('PATH')",
        "set enable_external_access = true",
        "from meta.audit",
    ],
)
def test_a_query_reaches_nothing_else(site, query):
    personal = next(site.acme.table_folder("desk.TM_Labeled_Data").glob("*.parquet"))
    assert ask(site.viewer, query.format(folder=site.acme.folder, personal=personal)).status_code == 400


def test_a_query_has_limits_of_time_and_memory(site):
    site.acme.configure(SETTINGS.replace("server: {", "server: {query_time: 1s, "))
    endless = ask(site.viewer, "select max(hash(i)) from raw.orders, range(1000000000000) t(i)")
    site.acme.configure(SETTINGS)
    assert "over 1 s" in endless.json()["detail"]
    greedy = ask(site.viewer, "select len(repeat('x', 2000000000 + id)) from raw.orders")
    assert "memory" in greedy.json()["detail"].lower()


@pytest.mark.parametrize("table", ["desk.TM_Labeled_Data", "DESK.Active_Time", "clicks.events", "further.cases"])
def test_only_admins_reach_desktop_data_and_what_is_made_of_it(site, table):
    assert ask(site.viewer, f"with x as (from {table}) select count(*) from x").status_code == 403
    assert site.viewer.get(f"exports/{table}").status_code == 403
    assert site.viewer.get(f"exports/{table.partition('.')[0]}", params={"format": "svg"}).status_code == 403
    before = site.acme.value("select count(*) from meta.audit")
    assert ask(site.admin, f"from {table} where 'u01' <> ''").json()["rows"]
    assert site.admin.get(f"exports/{table}").status_code == 200
    assert site.acme.rows(f"select account, action, detail from meta.audit offset {before}") == [
        ("admin", "query", table),
        ("admin", "download", table),
    ]


def test_viewers_are_not_shown_what_could_quote_a_desktop_row(site):
    assert {table["pipeline"] for table in site.viewer.get("tables").json()} == {"raw", "flow"}
    assert {row["schema"] for row in ask(site.viewer, "show all tables").json()["rows"]} == {"raw", "flow", "meta"}
    assert {row["pipeline"] for row in ask(site.viewer, "from meta.runs").json()["rows"]} == {"raw", "flow"}
    for caller, told in ((site.viewer, False), (site.admin, True)):
        (desk,) = [one for one in caller.get("status").json()["pipelines"] if one["pipeline"] == "desk"]
        (run,) = caller.get("runs", params={"pipeline": "desk"}).json()[-1:]
        assert (bool(desk["notes"]), bool(run["warnings"])) == (told, told)


def test_viewers_get_totals_over_enough_people_only(site):
    def applications(caller):
        return {row["Application"]: row["people"] for row in caller.get("pipelines/desk/totals/applications").json()}

    assert applications(site.viewer) == {"ledger": 3}
    assert applications(site.admin) == {"ledger": 3, "solitaire": 1}
    for caller in (site.viewer, site.admin):
        assert caller.get("pipelines/desk/totals/days", params={"by_person": True}).status_code == 403


def test_metrics(site):
    families = text_string_to_metric_families(site.server.caller("monitor").get("metrics").text)
    figures = {(s.name, s.labels.get("pipeline")): s.value for family in families for s in family.samples}
    assert figures["tracemill_published_rows", "raw"] == 2
    assert figures["tracemill_runs_total", "desk"] == 1
    assert figures["tracemill_inbox_files", "desk"] == 0
    assert figures["tracemill_last_run_failed", "flow"] == 0
