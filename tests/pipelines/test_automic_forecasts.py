import base64
import json
import threading
from datetime import UTC
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.pipelines.automic_support import Engine, night, this_minute
from tracemill.errors import SettingsError, SourceError
from tracemill.pipelines.workload.schedulers.automic import rest
from tracemill.pipelines.workload.schedulers.automic.settings import Api

PASSWORD = "s3cret-wörd"
PLANNED = "select name, due_at from batch.con where phase = 'planned' and parent_id is null order by due_at"


@pytest.fixture
def engine(scratch):
    engine = Engine(scratch, epoch=this_minute())
    engine.run(1000, "DAILY:JSCH", -600, None, 1550, live=True)
    night(engine, start=-300, parent=1000)
    return engine


@pytest.fixture
def api(monkeypatch):
    """A stand-in for the REST API, which answers with its `reply`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            logon = "Basic " + base64.b64encode(f"READER/BI:{PASSWORD}".encode()).decode()
            found = self.path == "/ae/api/v1/100/forecasts?fields=entries"
            self.send_response(401 if self.headers["Authorization"] != logon else 200 if found else 404)
            self.end_headers()
            self.wfile.write(server.reply.encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("AUTOMIC_PASSWORD", PASSWORD)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        url = f"http://127.0.0.1:{server.server_port}/ae/api/v1/"
        server.settings = {"url": url, "user": "READER/BI", "password": "${AUTOMIC_PASSWORD}"}
        server.reply = "{}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def planned_night(start):
    return [
        ("DAILY:JSCH", 0, start - 1, start + 900),
        ("NIGHT:JOBP", 1, start, start + 30),
        ("EXTRACT", 2, start, start + 10),
        ("FAST:JOBF", 2, start + 10, start + 10, 1920),
        ("SLOW", 2, start + 10, start + 25),
        ("LOAD", 2, start + 25, start + 30),
    ]


def test_planned_runs_come_from_the_newest_forecast(scratch, engine):
    noon = 36 * 60 - engine.epoch.hour * 60 - engine.epoch.minute
    engine.forecast(1, *planned_night(noon - 60))
    engine.forecast(2, *planned_night(noon))
    engine.forecast(3, *planned_night(noon + 3 * 1440))
    engine.forecast(4, ("DAILY:JSCH", 0, -600, 0), ("NEVER_STARTED", 1, -60, -50), ("STALE", 1, -3000, -2990))
    engine.forecast(5, ("WHAT_IF", 0, -60, -50))
    engine.forecast(0, *planned_night(-300))  # It has run.
    assert not engine.load().warnings
    due = [engine.at(minute).replace(tzinfo=UTC) for minute in (-60, noon)]
    assert scratch.rows(PLANNED) == [("NEVER_STARTED", due[0]), ("NIGHT", due[1])]
    assert scratch.column("select distinct act_id from batch.con") == ["1000"]
    assert scratch.column("""
        select a.name || '>' || b.name from batch.dep
        join batch.con a on a.task_id = from_id join batch.con b on b.task_id = to_id
        where b.phase = 'planned' order by 1
    """) == ["EXTRACT>LOAD", "EXTRACT>SLOW", "SLOW>LOAD"]


@pytest.mark.parametrize(
    ("change", "settings", "cause"),
    [
        ("drop table FH; drop table FE", "", "no table 'FH'"),
        ("update FE set FE_OType = 'Job'", "", "a type like JOBP"),
        ("select 1", "columns: {FE_ParentPrc: FE_Name}", "FE does not hold what"),
    ],
)
def test_forecast_tables_that_do_not_fit_give_one_warning(scratch, engine, change, settings, cause):
    engine.forecast(1, *planned_night(60))
    engine.change(change)
    (warning,) = engine.load(settings).warnings
    assert warning.startswith("No runs are planned") and cause in warning
    assert scratch.rows("select phase, count(*) from batch.con group by all") == [("past", 6)]


def test_forecasts_from_the_rest_api(scratch, engine, api):
    def entry(number, name, parent, start, end, status=1900):
        name, _, kind = name.partition(":")
        times = {"estimated_start": f"{engine.at(start):%FT%T}Z", "estimated_end": f"{engine.at(end):%FT%T}Z"}
        return {"id": number, "parent": parent, "name": name, "type": kind or "JOBS", "status": status, **times}

    entries = [entry(number, *cells) for number, cells in enumerate(planned_night(60), 1)]
    api.reply = json.dumps({"total": 2, "data": [{"id": 7, "title": "AUTO", "entries": entries}, {"id": 8}]})
    engine.change("drop table FH; drop table FE")
    assert not engine.load(f"forecasts: rest, rest: {json.dumps(api.settings)}").warnings
    assert scratch.rows(PLANNED) == [("NIGHT", engine.at(60).replace(tzinfo=UTC))]
    assert scratch.value("select count(*) from batch.con where phase = 'planned'") == 4

    wrong = api.settings | {"password": "wrong-password"}
    (warning,) = engine.load(f"forecasts: rest, rest: {json.dumps(wrong)}").warnings
    assert "401" in warning and "`user` and `password`" in warning
    assert scratch.rows(PLANNED) == []
    assert scratch.files_holding("wrong-password") == scratch.files_holding(PASSWORD) == []


@pytest.mark.parametrize(
    ("reply", "client", "cause"),
    [
        ("<html>Sign in</html>", 100, "did not answer with forecasts"),
        ('{"data": [{"id": 1, "entries": [{"id": 1, "type": "JOBS"}]}]}', 100, "data.0.entries.0.name"),
        (" " * 2000 + '{"data": []}', 100, "Delete old forecasts"),
        ("{}", 200, "404"),
    ],
    ids=["a page", "a gap", "too long", "no such client"],
)
def test_a_reply_that_is_no_forecast_is_refused(api, monkeypatch, reply, client, cause):
    monkeypatch.setattr(rest, "MOST_BYTES", 1000)
    api.reply = reply
    with pytest.raises(SourceError, match=cause):
        rest.forecast_entries(Api(**api.settings), client, lambda: None)


def test_the_rest_route_needs_its_settings(engine):
    with pytest.raises(SettingsError, match="go together"):
        engine.load("forecasts: rest")
