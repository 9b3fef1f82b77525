"""Every kind of source, and every command that reads one, through an agent."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pipelines.automic_support import Engine, history, night
from tests.sap_server import SapServer
from tests.sources.sql_support import over_jdbc
from tracemill.errors import DataError, SettingsError, SourceError

SHOP = """
    create table orders (id bigint primary key, buyer varchar(20), amount decimal(12,2), changed date);
    insert into orders values (1, 'Zoë', 0.10, '2024-01-01'), (2, null, 999999999.99, '2024-01-02');
    create table items (order_id bigint, line bigint);
    insert into items values (1, 1), (2, 1);
"""
CHANGE = """
    update orders set amount = 5, changed = '2024-01-03' where id = 2;
    insert into items values (2, 2);
"""


def crossed(site):
    """All that the agent sent, with its blocks decoded."""
    return " ".join(
        str(pq.read_table(pa.BufferReader(sent.body)).to_pylist()) if "/blocks/" in sent.path else sent.body.decode()
        for sent, _ in site.chaos.seen
    )


@pytest.mark.parametrize("kind", ["sql", "jdbc"])
def test_a_database_is_loaded_and_followed_by_a_delta(site, postgres, kind):
    site.agent.set("sources.erp", over_jdbc(postgres) if kind == "jdbc" else {"type": "sql", "url": postgres.url})
    site.extract("orders: {cursor: changed}, items: {parent: {table: orders, by: {order_id: id}}}", source="erp")
    for script, rows_read in ((SHOP, 4), (CHANGE, 3)):
        postgres.execute(script)
        assert site.project.run(full=script is SHOP).rows_read == rows_read
        for query in ("select * from {}orders order by 1", "select * from {}items order by 1, 2"):
            assert site.project.rows(query.format("raw.")) == postgres.execute(query.format(""))


def test_sap(site):
    """The stand-in, not a real system."""
    with SapServer() as sap:
        sap.add("EKKO", "EBELN 10; NETWR DEC 12.2", [("4500000001", "12.50"), ("4500000002", "-0.01")])
        site.agent.set("sources.s4", sap.settings)
        site.extract("EKKO: {}", source="s4")
        site.project.run(full=True)
    rows = site.project.rows("select EBELN, NETWR::text from raw.EKKO order by 1")
    assert rows == [("4500000001", "12.50"), ("4500000002", "-0.01")]
    assert sap.password not in crossed(site)


def test_files_are_followed_and_their_warnings_and_errors_arrive(site):
    site.agent.write("exports/log-1.csv", "step,cost,cost\nOrder,1.50,x\n")
    site.agent.set("sources.drop", {"type": "files", "path": "exports"})
    site.extract('log: {from: "log-*.csv", types: {cost: "decimal(5,2)"}}', source="drop")
    assert "'cost' is taken" in site.project.run(full=True).warnings[0]
    site.agent.write("exports/log-2.csv", "step,cost\nPay,2\n")
    assert site.project.run().rows_read == 1
    rows = site.project.rows("select step, cost::text, _file from raw.log order by 1")
    assert rows == [("Order", "1.50", "log-1.csv"), ("Pay", "2.00", "log-2.csv")]
    site.agent.write("exports/log-2.csv", "step,cost\nPay,dear\n")
    with pytest.raises(DataError, match=r"At the agent plant-1: log-2\.csv, line 2, column 'cost'"):
        site.project.run()
    site.extract("log: {from: log-2.csv, types: {cost: integer}, pseudonymize: cost}", source="drop")
    site.chaos.seen.clear()
    with pytest.raises(DataError, match="line 2, column 'cost': a private value cannot be read as integer"):
        site.project.run(full=True)
    assert "dear" not in crossed(site) and "a private value" in site.agent.log.read_text()


def test_a_workload_is_the_same_as_directly(site, scratch):
    engine = Engine(scratch)
    night(engine)
    engine.load()
    site.agent.set("sources.engine", {"type": "sql", "url": f"sqlite:///{scratch.folder}/source.db"})
    site.configure(source="engine", batch="type: workload, system: automic")
    site.project.run()
    assert history(site.project) == history(scratch) and len(history(scratch)[0]) == 6


def test_discover_and_check(site, postgres):
    postgres.execute(f"{SHOP}; comment on table orders is 'Purchase orders'; comment on column orders.buyer is 'Who'")
    site.agent.set("sources.erp", {"type": "sql", "url": postgres.url})
    site.extract("orders: {columns: [byer]}, items: {}", source="erp")
    shown = site.project.cli("discover", "erp", "purchase").stdout
    assert "orders: Purchase orders" in shown and "Who" in shown and "items" not in shown
    with site.project.open() as project:
        assert project.check() == {"raw": ["orders has no column 'byer'. Did you mean 'buyer'?"]}
    site.extract(source="plan")
    with pytest.raises(SettingsError, match=r"plant-1 has no source 'plan'\. Did you mean 'plant'"):
        site.project.run()


def test_a_sources_password_stays_with_the_agent(site, postgres):
    url = postgres.url.replace("postgres@", "reader:${ERP_PASSWORD}@")
    site.agent.set("sources.erp", {"type": "sql", "url": url})
    site.extract(source="erp")
    with pytest.raises(SourceError, match="authentication failed"):
        site.project.run()
    # An error that quotes it.
    site.extract('orders: {where: "[hunter2-at-the-plant].x = 1"}')
    with pytest.raises(SourceError, match=r"no such column: \*\*\*"):
        site.project.run()
    assert "hunter2" not in crossed(site) + site.agent.log.read_text()


def test_pseudonyms_are_made_before_upload_with_a_key_that_must_not_change(site):
    site.change_orders()
    site.extract("orders: {pseudonymize: note}")
    site.project.run()
    assert site.project.value("select count(distinct note) from raw.orders where note ~ '[0-9a-f]{32}'") == 1000
    key, first = site.agent.folder / "data/pseudonym.key", site.orders()
    original = key.read_text()
    assert first[0][1] in crossed(site) and "edition" not in crossed(site) and original.strip() not in crossed(site)
    assert not (site.project.folder / ".tracemill/pseudonym.key").exists()
    key.unlink()
    with pytest.raises(SourceError, match="another pseudonym key"):
        site.project.run()
    key.write_text(original)
    site.project.run()
    assert site.orders() == first


def test_the_allow_list_holds_for_runs(site):
    site.agent.set("allow.plant.orders", {"columns": ["id"]})
    site.project.run(full=True)
    assert site.project.rows("from raw.orders order by id limit 1") == [(1,)]
    site.extract("orders: {where: \"note like '1%'\"}")
    with pytest.raises(SourceError, match="At the agent plant-1: The allow-list does not permit the `where`"):
        site.project.run()
