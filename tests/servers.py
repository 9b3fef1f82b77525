"""Throwaway PostgreSQL and MariaDB servers on loopback, for tests and benchmarks.

with postgres_server() as server, server.database() as database:
    database.execute("create table orders (id int)")
"""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg
import pymysql
from pymysql.constants import CLIENT

HOST = "127.0.0.1"


class NotInstalledError(Exception):
    pass


@dataclass(frozen=True)
class Database:
    """One database on a server, reached as the server's administrator."""

    kind: str
    user: str
    port: int
    name: str

    @property
    def url(self):
        return f"{self.kind}://{self.user}@{HOST}:{self.port}/{self.name}"

    def connect(self):
        """A DB-API connection. As usual, it commits only when told to."""
        if self.kind == "postgresql":
            return psycopg.connect(self.url)
        return pymysql.connect(
            host=HOST, port=self.port, user=self.user, database=self.name, client_flag=CLIENT.MULTI_STATEMENTS
        )

    def execute(self, sql):
        """Runs and commits one or more statements. Returns the last one's rows."""
        with closing(self.connect()) as connection:
            (connection.set_autocommit if self.kind == "postgresql" else connection.autocommit)(True)
            cursor = connection.cursor()
            cursor.execute(sql)
            while cursor.nextset():
                pass
            return list(cursor.fetchall()) if cursor.description else []

    @contextmanager
    def database(self):
        """A new, empty database on the same server. It goes with the server: dropping it could wait on a lock."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.execute(f"create database {name}")
        yield replace(self, name=name)


@contextmanager
def postgres_server():
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name))
    initdb = _program("initdb", reversed(versions), "postgresql")
    with _folder() as folder:
        _run([initdb, "-D", folder / "data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"])
        # Every other role needs its password, so that refused logons can be tested.
        (folder / "data/pg_hba.conf").write_text(f"host all postgres {HOST}/32 trust\nhost all all {HOST}/32 md5\n")
        server = Database("postgresql", "postgres", _free_port(), "postgres")
        command = [initdb.with_name("postgres"), "-D", folder / "data", "-h", HOST, "-p", server.port, "-k", ""]
        command += ["--fsync=off", "--full_page_writes=off", "--synchronous_commit=off"]
        with _serving(command, server, folder, stop=signal.SIGQUIT):
            yield server


@contextmanager
def mariadb_server():
    mariadbd = _program("mariadbd", ["/usr/sbin"], "mariadb-server")
    install = _program("mariadb-install-db", [], "mariadb-server")
    with _folder() as folder:
        options = ["--no-defaults", f"--datadir={folder / 'data'}", f"--tmpdir={folder}", "--debug-no-sync"]
        options += ["--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync"]
        _run([install, *options, "--auth-root-authentication-method=normal", "--skip-test-db"])
        server = Database("mariadb", "root", _free_port(), "mysql")
        command = [mariadbd, *options, f"--bind-address={HOST}", f"--port={server.port}", f"--socket={folder / 's'}"]
        command += ["--character-set-server=utf8mb4", "--skip-name-resolve"]
        with _serving(command, server, folder, stop=signal.SIGKILL):
            yield server


def _program(name, folders, package):
    found = shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ.get("PATH", "")]))
    if found is None:
        raise NotInstalledError(f"{name} is not installed. On Debian or Ubuntu: sudo apt-get install {package}")
    return Path(found).resolve()


def _account():
    """Neither server runs as root."""
    return {"user": "nobody", "cwd": "/"} if os.geteuid() == 0 else {}


@contextmanager
def _folder():
    with tempfile.TemporaryDirectory(prefix="tracemill-") as folder:
        if account := _account():
            shutil.chown(folder, account["user"])
        yield Path(folder)


def _free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def _run(command):
    done = subprocess.run(command, capture_output=True, text=True, **_account())
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def _serving(command, server, folder, *, stop):
    log = folder / "log"
    with log.open("w") as output:
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=output, **_account())
    try:
        deadline = time.monotonic() + 60
        while not _answers(server):
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()}")
            time.sleep(0.05)
        yield
    finally:
        process.send_signal(stop)
        process.wait()


def _answers(server):
    try:
        server.connect().close()
    except (psycopg.OperationalError, pymysql.OperationalError):
        return False
    return True
