import socket
import ssl
import sys
import traceback
from contextlib import closing
from pathlib import Path

import certifi
import pymysql
import pytest

from tracemill.errors import SettingsError, SourceError, SourceUnavailableError
from tracemill.sources.sql import mysql, open_database
from tracemill.sources.sql.generic import Generic
from tracemill.sources.sql.urls import resolve

PASSWORD = "p@ss/w:rd%41#?& x"


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("${V}", "postgres://u:p%40@h:1/d"),
        ("${V}/d", "postgres://u:p%40@h:1"),
        ("postgres://${V}@h:1/d", "u:p@"),
        ("postgres://u:${V}@h:1/d", "p@"),
        ("postgres://u:p%40@${V}/d", "h:1"),
        ("postgres://u:p%40@h:${V}/d", "1"),
        ("postgres://u:p%40@h:1/${V}", "d"),
    ],
)
def test_a_variable_may_be_any_part(monkeypatch, template, value):
    monkeypatch.setenv("V", value)
    assert tuple(resolve(template))[:6] == ("postgresql+psycopg", "u", "p@", "h", 1, "d")


@pytest.mark.parametrize("url", ["hunter2", "mysql://u:x@hunter2@h/d", "mysql://u:x@y/hunter2@h/d", "x://u:hunter2/d"])
def test_a_malformed_url_is_not_repeated(url):
    with pytest.raises(SettingsError) as failure:
        resolve(url)
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


@pytest.mark.parametrize("path", ["own", "generic"])
@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_logons(request, monkeypatch, kind, path):
    database = request.getfixturevalue(kind)
    user = database.name
    database.execute("create table t (id int)")
    if kind == "postgres":
        database.execute(f"create user {user} password '{PASSWORD}'")
    else:
        database.execute(f"grant select on {database.name}.* to {user}@'127.0.0.1' identified by '{PASSWORD}'")

    def tables(password, port):
        monkeypatch.setenv("SECRET", password)
        url = f"{database.kind}://{user}:${{SECRET}}@127.0.0.1:{port}/{database.name}"
        with closing(Generic(resolve(url)) if path == "generic" else open_database(url, Path())) as source:
            return [table.name for table in source.tables()]

    assert tables(PASSWORD, database.port) == ["t"]
    with pytest.raises(SourceError) as refusal:
        tables(PASSWORD * 2, database.port)
    assert not refusal.value.retryable
    with socket.socket() as deaf, pytest.raises(SourceUnavailableError) as outage:
        deaf.bind(("127.0.0.1", 0))
        tables(PASSWORD, deaf.getsockname()[1])
    assert "w:rd" not in f"{refusal.value} {outage.value}"


@pytest.mark.parametrize(
    ("scheme", "module", "remedy"),
    [
        ("oracle", "oracledb", r"tracemill\[oracle\]"),
        ("mssql", "pymssql", r"tracemill\[mssql\]"),
        ("hana", "hdbcli", r"tracemill\[hana\]"),
        ("mssql+pyodbc", "pyodbc", "provides pyodbc"),
    ],
)
def test_a_missing_driver_is_named(monkeypatch, scheme, module, remedy):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(SettingsError, match=remedy):
        open_database(f"{scheme}://u@127.0.0.1/d", Path())


def test_tls_options_mean_for_pymysql_what_they_say(tmp_path):
    def context(options):
        url = resolve(f"mysql://reader@127.0.0.1/erp?{options}")
        return pymysql.connect(**mysql._options(url), defer_connect=True).ctx

    trusted = ssl.create_default_context(cafile=certifi.where()).get_ca_certs(binary_form=True)[:1]
    (tmp_path / "ca.pem").write_text(ssl.DER_cert_to_PEM_cert(*trusted))
    for switch, checks_name in [
        ("", True),
        ("ssl_disabled=false", True),
        ("ssl_verify_cert=true&ssl_verify_identity=true", True),
        ("ssl_verify_identity=false", False),
    ]:
        tls = context(f"ssl_ca={tmp_path}/ca.pem&{switch}")
        assert (tls.verify_mode, tls.check_hostname) == (ssl.CERT_REQUIRED, checks_name)
        assert tls.get_ca_certs(binary_form=True) == trusted
    with pytest.raises(SettingsError, match="with no ssl_ca"):
        context("ssl_verify_identity=true")
