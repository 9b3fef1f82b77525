"""Setting up sources, SAP templates, workloads and task mining from the browser."""

import json
import re
import sys
from concurrent.futures import Future
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from fastapi.testclient import TestClient
from lxml import html
from playwright.sync_api import expect

from tests.sap_documents import documents, script
from tests.sap_server import SapServer
from tests.scratch import Scratch
from tests.serving import Server
from tracemill.demo.automic import write_automic
from tracemill.errors import PermissionDeniedError, SourceError
from tracemill.pipelines.extract import key_probe
from tracemill.pipelines.extract.probe import table_problems
from tracemill.project.settings_file.editing import read_document, revision_of
from tracemill.server.app import create_app
from tracemill.server.room import Room
from tracemill.server.worker_commands import WorkerCommands
from tracemill.sources.settings import SqlSettings
from tracemill.store.records.passwords import Passwords
from tracemill.web import add_pages

PASSWORD = " p@ss:/%41${HOME}#?&+'ü "
BY_HAND = """\
sources:
  inline: {type: sql, url: "postgresql://reader:hunter22@127.0.0.1:1/erp"}  # by hand
  variable: {type: sql, url: "mariadb://reader:${ERP_SECRET}@127.0.0.1:1/erp"}
  special: {type: sql, url: "postgresql://reader@127.0.0.1:1/erp?password=hunter22&sslkey=/keys/erp"}
  s4: {type: sap, url: "https://127.0.0.1:1", client: 100, user: READER, password: hunter22, timeout: 1m}
  legacy: {type: jdbc, url: "jdbc:h2:./legacy;PASSWORD=hunter22", jars: [h2.jar]}
pipelines:
  raw: {type: extract, source: inline, tables: {orders: {}}, target: {url: "postgresql://w:hunter22@127.0.0.1:1/dw"}}
"""


class Studio:
    """An admin on a server in this process, which also does the workers' commands."""

    def __init__(self, app, scratch, monkeypatch):
        scratch.configure("name: acme\n")
        self.scratch, self.room = scratch, Room(scratch.folder)
        app.state.rooms = {"acme": self.room}
        token = Server(scratch).token("admin")
        self.client = TestClient(app, headers={"Authorization": f"Bearer {token}"})
        monkeypatch.setattr(self.room.workers, "start", self._work)

    def _work(self, command, **arguments):
        result = Future()
        with self.scratch.open() as project:
            result.set_result(getattr(WorkerCommands(project, print), command)(**arguments))
        return SimpleNamespace(result=result)

    def configure(self, text):
        self.scratch.configure(f"name: acme\n{text}")

    def send(self, path, status, method="POST", /, **fields):
        body = {"revision": revision_of(self.room.file), **fields}
        reply = self.client.request(method, f"/rooms/acme/sources/{path}", json=body)
        assert reply.status_code == status, reply.text
        return reply.text

    def page(self, path=""):
        reply = self.client.get(f"/rooms/acme/sources{path}")
        assert reply.status_code == 200, reply.text
        return reply.text

    def form(self, path):
        """What the browser would send for the page's form, untouched."""
        (form,) = html.fromstring(self.page(path)).find_class("setup-form")
        body = json.loads(form.get("data-body"))
        return body | {name: value for name, value in form.form_values() if not name.startswith("deadlines.")}

    @property
    def written(self):
        return read_document(self.room.file)[0]

    @property
    def passwords(self):
        return sorted(self.scratch.folder.glob(".tracemill/passwords/*"))


@pytest.fixture(scope="module")
def app():
    add_pages(made := create_app([], lambda: False))
    return made


@pytest.fixture
def studio(app, scratch, monkeypatch):
    made = Studio(app, scratch, monkeypatch)
    yield made
    made.room.close()


def reader_of(postgres):
    """The fields for a new role that needs `PASSWORD`."""
    user, quoted = f"r@{postgres.name}", PASSWORD.replace("'", "''")
    postgres.execute(f"""
        create table orders (id int primary key); insert into orders values (1);
        create role "{user}" login password '{quoted}'; grant select on orders to "{user}"
    """)
    return {"host": "127.0.0.1", "port": str(postgres.port), "database": postgres.name, "user": user}


def test_a_password_is_stored_apart_and_follows_its_source(studio, postgres, tmp_path_factory):
    fields = {"kind": "postgresql", "name": "erp", "is_new": True, **reader_of(postgres)}
    refused = studio.send("source/trial", 502, **fields, password="not this one")
    assert "authentication failed" in refused and "not this one" not in refused
    assert "Found 1 table: orders" in studio.send("source/trial", 200, **fields, password=PASSWORD)
    assert "SSL" in studio.send("source/trial", 502, **fields, password=PASSWORD, security="require")
    assert studio.passwords == [] and "sources" not in studio.written

    studio.send("source", 201, **fields, password=PASSWORD)
    (first,) = studio.passwords
    assert sys.platform == "win32" or first.stat().st_mode & 0o777 == 0o600
    assert "p@ss" not in studio.room.file.read_text() + studio.page() + studio.page("/source?name=erp")
    assert "orders" in studio.scratch.cli("discover", "erp").stdout
    backup = Scratch(tmp_path_factory.mktemp("backup"))
    studio.room.project.backup(backup.folder)
    with backup.open() as restored:
        assert [table.name for table in restored.discover("erp")] == ["orders"]

    form = studio.form("/source?name=erp")
    for change in ({"host": "localhost"}, {"port": "1"}, {"user": "postgres"}, {"security": "off"}, {"database": "x"}):
        for path in ("source", "source/trial"):
            assert "enter the password again" in studio.send(path, 400, **form | change)
    studio.send("source", 201, **form | {"timezone": "Asia/Tokyo"})
    assert studio.passwords == [first]
    studio.send("source", 409, **form | {"password": "too late"})
    assert studio.passwords == [first]
    studio.send("source", 201, **studio.form("/source?name=erp") | {"password": "another"})
    assert [file.read_text() for file in studio.passwords] == ["another"]
    assert studio.written["sources"]["erp"]["timezone"] == "Asia/Tokyo"
    studio.send("source", 204, "DELETE", name="erp")
    assert studio.passwords == []


@pytest.mark.parametrize("variable", ["PGPASSWORD", "PGPASSFILE"])
def test_a_source_without_a_password_does_not_borrow_the_servers(scratch, postgres, monkeypatch, variable):
    fields = reader_of(postgres)
    file = scratch.folder / "pgpass"
    file.write_text("*:*:*:*:" + PASSWORD.replace(":", "\\:") + "\n", "utf-8")
    file.chmod(0o600)
    monkeypatch.setenv(variable, PASSWORD if variable == "PGPASSWORD" else str(file))
    url = replace(postgres, user=fields["user"].replace("@", "%40")).url
    with closing(SqlSettings(type="sql", url=url).open(scratch.folder)) as by_hand:
        assert by_hand.tables()
    from_browser = SqlSettings(type="sql", url=url, stored_password=Passwords(scratch.folder).add(""))
    with closing(from_browser.open(scratch.folder)) as source, pytest.raises(SourceError, match="no password supplied"):
        source.tables()


def test_mariadb_takes_any_password(studio, mariadb):
    user, quoted = mariadb.name, PASSWORD.replace("'", "''")
    mariadb.execute(f"create table t (id int); grant select on {user}.* to {user}@'127.0.0.1' identified by '{quoted}'")
    fields = {"host": "127.0.0.1", "port": mariadb.port, "database": user, "user": user, "password": PASSWORD}
    assert "Found 1 table" in studio.send("source/trial", 200, kind="mysql", name="erp", is_new=True, **fields)
    assert "SSL" in studio.send("source/trial", 502, kind="mysql", name="erp", is_new=True, security="verify", **fields)


@pytest.mark.parametrize(
    ("fields", "url"),
    [
        ({"kind": "mssql", "user": "ACME\\ann", "database": "My ERP"}, "mssql://ACME%5Cann@db:1/My ERP"),
        ({"kind": "oracle", "database": "ERP.acme"}, "oracle://ann@db:1?service_name=ERP.acme"),
        ({"kind": "hana", "host": "::1", "security": "require"}, "hana://ann@[::1]:1?encrypt=true"),
        ({"kind": "sap", "protocol": "rfc", "client": "1", "system_number": "2"}, "rfc://db:1?sysnr=02"),
    ],
)
def test_fields_become_a_url_and_come_back(studio, fields, url):
    studio.send(
        "source", 201, **{"name": "erp", "is_new": True, "host": "db", "port": 1, "user": "ann"} | fields, password="x"
    )
    before = studio.room.file.read_text()
    assert studio.written["sources"]["erp"]["url"] == url
    studio.send("source", 201, **studio.form("/source?name=erp"))
    assert studio.room.file.read_text() == before


def test_sources_written_by_hand_keep_their_secrets_and_their_options(studio):
    studio.configure(BY_HAND)
    before, identity = studio.room.file.read_text(), studio.room.project.settings.sources["inline"].identity
    for name in studio.written["sources"]:
        shown = studio.page() + studio.page(f"/source?name={name}")
        assert not re.search("hunter22|ERP_SECRET|/keys/erp", shown)
        form = studio.form(f"/source?name={name}")
        assert form["keeps_connection"] == (name in ("special", "legacy"))
        studio.send("source", 201, **form)
        if not form["keeps_connection"]:
            assert "password again" in studio.send("source/trial", 400, **form | {"port": 2})
    assert studio.room.file.read_text() == before
    moved = {"kind": "postgresql", "host": "127.0.0.1", "database": "x", "user": "x", "password": "x"}
    assert "only in tracemill.yaml" in studio.send("source", 400, name="special", **moved)
    assert "read by raw" in studio.send("source", 400, "DELETE", name="inline")

    for name in ("inline", "variable", "s4"):
        studio.send("source", 201, **studio.form(f"/source?name={name}") | {"password": "new one"})
        assert "hunter22" not in str(studio.written["sources"][name])
    assert studio.room.project.settings.sources["inline"].identity == identity
    assert studio.written["sources"]["variable"]["url"] == "mariadb://reader@127.0.0.1:1/erp"
    assert studio.written["sources"]["s4"]["timeout"] == "1m"
    assert "# by hand" in studio.room.file.read_text()


def test_a_field_holds_nothing_but_its_value(studio):
    good = {"kind": "postgresql", "name": "erp", "host": "db", "database": "erp", "user": "ann", "password": "x"}
    for fields in (
        {"host": "${HOST}"},
        {"host": "/run/sockets"},
        {"host": "a,b"},
        {"host": "postgresql://ann:hunter22@db/erp"},
        {"database": "erp?passfile=x"},
        {"database": "service=x"},
        {"user": "${USER}"},
        {"user": ""},
        {"port": 70000},
        {"security": "sslkey"},
        {"kind": "oracle", "database": "x)(HOST=y"},
        {"kind": "sap", "client": "100", "user": "${USER}"},
        {"kind": "mssql", "password": ""},
        {"kind": "agent", "agent": "${USER}"},
    ):
        body = {"revision": revision_of(studio.room.file), "is_new": True, **good, **fields}
        reply = studio.client.post("/rooms/acme/sources/source", json=body)
        assert reply.status_code in (400, 403) and "hunter22" not in reply.text, fields
        assert studio.passwords == [] and "sources" not in studio.written, fields


def test_paths_stay_among_the_projects_data_files(studio, tmp_path_factory):
    folder, outside = studio.scratch.folder, tmp_path_factory.mktemp("outside")
    (folder / "out").symlink_to(outside)
    (folder / "store").symlink_to(folder / ".tracemill")
    studio.scratch.write("rooms/hr/tracemill.yaml", "")
    paths = [str(outside), "..", "a/../..", ".", "~", "${HOME}", "C:\\data", "out", "out/x.db", "store/catalog.db"]
    paths += [".tracemill/catalog.db", "%2Etracemill/catalog.db", "x.db?mode=rwc", "rooms", "rooms/hr/exports"]
    for path in paths:
        for kind in ("files", "sqlite"):
            studio.send("source", 403, kind=kind, name="data", is_new=True, path=path)
    studio.scratch.write("Exporte 2024/log.csv", "id\n1\n")
    assert "1 file" in studio.send("source/trial", 200, kind="files", name="data", is_new=True, path="Exporte 2024")


def test_every_edit_is_held_to_the_same_lists(studio):
    studio.configure(BY_HAND)
    studio.send("source", 201, **studio.form("/source?name=inline") | {"password": "new one"})
    before, stored = studio.room.file.read_text(), studio.written["sources"]["inline"]
    fresh = {"type": "sql", "stored_password": "p" + "0" * 24}
    rest = {"url": "https://127.0.0.1:1", "user": "x", "password": "${HOME}"}
    edits = [
        lambda d: d.update(catalog="postgresql://127.0.0.1:1/x"),
        lambda d: d["sources"].update(copy=stored),
        lambda d: d["sources"].update(copy=d["sources"]["variable"]),
        lambda d: d["sources"].update(new=fresh | {"url": "mysql://a@db/erp?local_infile=1"}),
        lambda d: d["sources"].update(new=fresh | {"url": "mssql+pyodbc://a@db/erp"}),
        lambda d: d["sources"].update(new={"type": "sql", "url": "postgresql://a@db/erp"}),
        lambda d: d["sources"]["inline"].update(url="postgresql://reader@other/erp"),
        lambda d: d["sources"]["s4"].update(url="https://other"),
        lambda d: d["sources"]["legacy"].update(jars=["uploads/other.jar"]),
        lambda d: d["pipelines"]["raw"]["target"].update(url="postgresql://w:${HOME}@other/dw"),
        lambda d: d["pipelines"].update(b={"type": "workload", "source": "inline", "system": "automic", "rest": rest}),
    ]
    for edit in edits:
        with pytest.raises(PermissionDeniedError):
            studio.room.edit(edit, None, "admin")
    assert studio.room.file.read_text() == before


def orders_and_items():
    return {name: table for name, table in documents().items() if name in ("EKKO", "EKPO")}


def test_sap_is_connected_and_says_what_a_template_leaves_out(studio):
    with SapServer(password=PASSWORD) as sap:
        for name, (layout, rows) in orders_and_items().items():
            sap.add(name, layout, rows)
        address = urlsplit(sap.settings["url"])
        logon = {"protocol": "http", "host": address.hostname, "port": address.port, "client": "100", "user": "READER"}
        fields = {"kind": "sap", "name": "s4", "is_new": True, "password": PASSWORD, **logon}
        assert "SAP accepts" in studio.send("source/trial", 200, **fields)
        studio.send("source", 201, **fields)
        found = studio.send("sap-template/trial", 200, **studio.form("/sap-template") | {"timezone": "UTC"})
    assert "sap_purchasing loads: EKKO, EKPO" in found and "Left out EKBE" in found
    assert "pipelines" not in studio.written


def test_a_template_joins_a_project_runs_and_is_removed(studio):
    studio.scratch.execute(script(orders_and_items()))
    studio.configure("sources: {copy: {type: sql, url: 'sqlite:///source.db'}}")
    form = studio.form("/sap-template") | {"log": "buying"}
    assert "Time zone" in studio.send("sap-template", 400, **form)
    studio.send("sap-template", 201, **form | {"timezone": "Europe/Berlin"})
    studio.scratch.run()
    assert studio.scratch.value("select count(*) from buying.cases") == 3
    assert studio.written["sources"]["copy"]["timezone"] == "Europe/Berlin"
    assert studio.written["dashboards"]["purchasing"]["log"] == "buying"
    assert "The dashboard purchasing" in studio.page("/removal?pipeline=sap_purchasing")
    studio.send("removal", 204, name="sap_purchasing", delete_tables="on")
    assert not (studio.written["pipelines"] or studio.written["dashboards"])
    assert not studio.room.project.store.snapshot().publications


def test_a_new_log_does_not_take_the_name_of_kept_tables(studio):
    studio.scratch.execute("create table orders (id int); insert into orders values (1)")
    studio.configure("""sources: {db: {type: sql, url: 'sqlite:///source.db'}}
pipelines: {old: {type: extract, source: db, tables: {orders: {}}}}""")
    studio.scratch.run()
    assert "builder/new?pipeline=old" in studio.client.get("/rooms/acme/runs/old").text
    studio.send("removal", 204, name="old")
    draft = {"name": "Old", "events": [{"sql": "select '1' as case_id, 'A' as activity, now() as time"}]}
    assert "still kept" in studio.client.put("/rooms/acme/builder/logs", json=draft).text
    assert not studio.written["pipelines"]


def test_a_template_brings_its_reference_model_but_a_trial_stores_none(studio):
    studio.scratch.execute(script(documents(without="EBAN CDHDR CDPOS BKPF BSEG")))
    studio.configure("sources: {copy: {type: sql, url: 'sqlite:///source.db'}}")
    form = studio.form("/sap-template") | {"timezone": "UTC"}
    studio.send("sap-template/trial", 200, **form)
    assert not (studio.scratch.folder / "models").exists()
    studio.send("sap-template", 201, **form)
    model = (studio.scratch.folder / studio.written["pipelines"]["p2p"]["model"]).read_text()
    assert re.findall('<task .*name="(.*?)"', model) == ["Create order", "Receive goods", "Post invoice"]


def test_a_task_mining_form_keeps_the_rules_that_it_does_not_show(studio):
    studio.scratch.write("recordings/monday.csv", "x\n")
    studio.configure("sources: {drop: {type: files, path: recordings}}")
    studio.send("task-mining", 201, **studio.form("/task-mining") | {"name": "desk"})
    assert studio.written["pipelines"]["desk"] == {"type": "taskmining", "schedule": "on-upload"}
    studio.room.edit(lambda d: d["pipelines"]["desk"].update(privacy={"browsers": ["edge"]}), None, "admin")
    form = studio.form("/task-mining?name=desk") | {"source": "drop", "files": "*.csv", "retain_days": "30"}
    assert "the newest monday.csv" in studio.send("task-mining/trial", 200, **form)
    studio.send("task-mining", 400, **form | {"files": "../*"})
    studio.send("task-mining", 201, **form | {"per_person": "on"})
    assert studio.written["pipelines"]["desk"]["privacy"] == {
        "browsers": ["edge"],
        "per_person": True,
        "retain_days": 30,
    }
    assert "admin" in studio.scratch.column("select account from meta.audit where detail like '%retain_days: 30%'")


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        ("lines: {key: [id]}", "lines has several rows with the key id = 1"),
        ("lines: {key: [id, line]}", None),
        ("lines: {key: [id], where: line = 1}", None),
        ("lines: {key: [buyer], pseudonymize: [buyer]}", "several rows with the key buyer"),
        ("orders: {where: id = 2}, lines: {key: [id], parent: {table: orders, by: {id: id}}}", None),
    ],
)
def test_trying_a_table_finds_a_repeated_key(scratch, table, problem):
    scratch.execute("""
        create table orders (id integer primary key); insert into orders values (1), (2);
        create table lines (id int, line int, buyer text);
        insert into lines values (1, 1, 'annabel'), (1, 2, 'annabel'), (2, 1, 'bob');
    """)
    scratch.extract(table)
    with scratch.open() as project:
        found = table_problems(project.settings.pipelines["raw"], "lines", project.pipeline_context)
    assert [problem in text and "annabel" not in text for text in found] == [True] * bool(problem)


def test_a_key_may_repeat_between_files_but_not_within_one(scratch, monkeypatch):
    scratch.write("exports/a.csv", "id\n1\n2\n2\n", modified=1)
    scratch.write("exports/b.csv", "id\n1\n2\n", modified=2)
    scratch.configure("""
        sources: {drop: {type: files, path: exports}}
        pipelines: {raw: {type: extract, source: drop, tables: {log: {from: "*.csv", key: id}}}}
    """)
    warnings = []
    with scratch.open() as project:
        arguments = project.settings.pipelines["raw"], "log", replace(project.pipeline_context, warn=warnings.append)
        (problem,) = table_problems(*arguments)
        assert problem.startswith("a.csv has several rows with the key id = '2'") and not warnings
        monkeypatch.setattr(key_probe, "MOST_ROWS", 1)
        assert table_problems(*arguments) == [] and "A run checks the others" in warnings[0]


def test_from_an_empty_project_to_a_workload_with_deadlines(scratch, visit):
    scratch.configure("name: acme\n")
    write_automic(scratch.folder / "automic.db", datetime.now(UTC))
    with Server(scratch) as server, visit(server, refusals=[400, 403]) as page:
        page.goto("sources")
        page.get_by_role("link", name="SQLite file").click()
        page.locator("[name=name]").fill("engine")
        page.get_by_label("File").fill("../automic.db")
        page.get_by_role("button", name="Try it").click()
        expect(page.locator(".setup-form [role=alert]")).to_contain_text("cannot be used from a browser")
        page.get_by_label("File").fill("automic.db")
        page.get_by_role("button", name="Save").click()
        page.get_by_role("link", name="Read it as a scheduler").click()
        page.locator("[name=name]").fill("batch")
        page.locator("[name=system]").select_option("automic")
        page.get_by_label("Automic clients").fill("100, 200")
        for workflow, time in (("WRONG", "05:00"), ("NIGHT.CLOSE", "06:30")):
            page.get_by_label("Workflow").last.fill(workflow)
            page.get_by_label("Done by").last.fill(time)
            page.get_by_role("button", name="Add a deadline").click()
        page.get_by_label("Remove this deadline").first.click()
        page.get_by_role("button", name="Try it").click()
        expect(page.locator(".setup-form [role=status]")).to_contain_text("It works")
        page.get_by_role("button", name="Save").click()
        expect(page.get_by_label("Next step")).to_contain_text("Run batch")
        page.get_by_role("link", name="Change batch").click()
        expect(page.get_by_label("Done by")).to_have_value("06:30")
    assert read_document(scratch.folder / "tracemill.yaml")[0]["pipelines"]["batch"] == {
        "type": "workload",
        "system": "automic",
        "source": "engine",
        "deadlines": {"NIGHT.CLOSE": "06:30"},
        "clients": [100, 200],
    }
