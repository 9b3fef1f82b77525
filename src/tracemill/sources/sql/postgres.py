"""Reads PostgreSQL by binary COPY into Arrow, over several connections that share one snapshot."""

import json
import re
from collections.abc import Iterator
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import pairwise
from threading import Event
from typing import Any

import adbc_driver_manager as adbc
import adbc_driver_postgresql
from sqlalchemy import URL

from tracemill.secrets import redact
from tracemill.sources.protocol import Selection
from tracemill.sources.sql import postgres_catalog as catalog
from tracemill.sources.sql import postgres_row_security
from tracemill.sources.sql.chunks import ChunkWriter
from tracemill.sources.sql.database import Database
from tracemill.sources.sql.postgres_session import Session
from tracemill.sources.sql.syntax import Syntax
from tracemill.sources.sql.tables import Reflection, Table
from tracemill.sources.sql.urls import libpq_uri, place

_FEWEST_CHUNKS_TO_SPLIT = 3
# These SQLSTATEs mean connection trouble, a conflict, a lack of resources, an operator's action or a lock timeout.
TRANSIENT_STATES = ("08", "40", "53", "57", "55P03")
# libpq gives no SQLSTATE for a failed logon, nor Arrow for a failure in the middle of a result.
_REFUSED = re.compile(
    r"authentication failed|no password supplied|pg_hba\.conf|does not exist|permission denied|not permitted to log in"
    r"|invalid .*(option|parameter|value)"
)
_LOST = re.compile(r"Failed to connect|connection|server closed|SSL|could not (send|receive)|canceling statement")


class PostgresSyntax(Syntax):
    opaque = rf"\b[eE]'(?:[^'\\]|\\.|'')*'|(?<![\w$])(?P<tag>\$\w*\$).*?(?P=tag)|{Syntax.opaque}"
    # Given a constant, the planner would drop the other conditions before it checks the privileges that they need.
    never = "(SELECT false)"


class Postgres(Database):
    driver_errors = (adbc.Error,)

    def __init__(self, url: URL) -> None:
        super().__init__(place(url), PostgresSyntax(self._reflection))
        self._url = url
        self._database: adbc.AdbcDatabase | None = None
        self._sessions: list[Session] = []
        """The open sessions. The first owns the snapshot, and the others exist only during a read."""

    def _session(self) -> Session:
        if not self._sessions:
            self._database = adbc_driver_postgresql.connect(libpq_uri(self._url))
            self._sessions.append(Session(self._database))
        return self._sessions[0]

    def _query_catalog(self, table: Table, query: str) -> list[dict[str, Any]]:
        return self._session().rows(query.format(table=self._syntax.text(self._syntax.table(table))))

    def _list_tables(self) -> list[Table]:
        return [Table(**row) for row in self._session().rows(catalog.TABLES)]

    def _reflect(self, table: Table) -> Reflection:
        return catalog.reflection(table, self._query_catalog(table, catalog.COLUMNS))

    def _read(self, query: str, selection: Selection, writer: ChunkWriter) -> None:
        stopped = Event()
        with ThreadPoolExecutor(selection.connections, "postgres-reader") as pool:
            # Python cannot deliver Ctrl-C to a thread that waits in libpq, so this one only supervises.
            tasks: list[Any] = [pool.submit(self._plan, query, selection, writer)]
            try:
                tasks = [
                    pool.submit(self._copy, session, part, selection.chunk_rows, writer, stopped)
                    for session, part in _supervise(tasks)[0].result()
                ]
                _supervise(tasks)
            except BaseException:
                stopped.set()
                # A request to cancel is lost if it arrives between two statements.
                while not all(task.done() for task in tasks):
                    self._cancel()
                    wait(tasks, timeout=0.1)
                raise
        while len(self._sessions) > 1:
            self._sessions.pop().close()

    def _plan(self, query: str, selection: Selection, writer: ChunkWriter) -> list[tuple[Session, str]]:
        """Splits `query` into one query for each connection. Together they return the same rows."""
        owner = self._session()
        plan = json.loads(owner.rows(f"EXPLAIN (FORMAT JSON) {query}")[0]["QUERY PLAN"])[0]["Plan"]
        writer.sink.expect(plan["Plan Rows"])
        if selection.connections == 1 or plan["Plan Rows"] < _FEWEST_CHUNKS_TO_SPLIT * selection.chunk_rows:
            return [(owner, query)]
        pages, names = self._query_catalog(writer.source.table, catalog.PAGES)[0].values()
        # Where an index finds the rows, ranges would repeat its work or tempt the planner into a scan.
        if not pages or set(names).isdisjoint(_scanned(plan)):
            return [(owner, query)]
        snapshot = owner.rows("SELECT pg_export_snapshot() AS id")[0]["id"]
        self._add_sessions(min(selection.connections, pages), snapshot, writer)
        ranges = _page_ranges(pages, len(self._sessions))
        parts = (f"{query} {'AND' if selection.condition else 'WHERE'} {in_range}" for in_range in ranges)
        return list(zip(self._sessions, parts, strict=True))

    def _add_sessions(self, wanted: int, snapshot: str, writer: ChunkWriter) -> None:
        """Opens sessions up to `wanted`.

        If the role is limited to fewer connections, it warns and uses those it got.
        """
        assert self._database is not None
        try:
            while len(self._sessions) < wanted:
                self._sessions.append(Session(self._database, snapshot))
        except adbc.Error as error:
            reason = redact(" ".join(self._reason(error).split()))
            writer.sink.warn(
                f"{writer.source.layout.name} is read over {len(self._sessions)} of {wanted} connections ({reason}). "
                "Lower `connections`, or allow the reader more."
            )

    def _row_security(self, query: str) -> str | None:
        refusal = postgres_row_security.refusal(query, self._session().execute, adbc.Error)
        return self._reason(refusal).splitlines()[0] if refusal else None

    def _copy(self, session: Session, query: str, chunk_rows: int, writer: ChunkWriter, stopped: Event) -> None:
        self._stop_if_interrupted()
        with closing(session.chunks(query, chunk_rows)) as chunks:
            for chunk in chunks:
                self._stop_if_interrupted()
                if stopped.is_set():
                    return
                writer.write_table(chunk)

    def _is_transient(self, error: Exception) -> bool:
        if state := getattr(error, "sqlstate", None):
            return bool(state.startswith(TRANSIENT_STATES))
        return not _REFUSED.search(str(error)) and bool(_LOST.search(str(error)))

    def _reason(self, error: Exception) -> str:
        reason = re.split(r"\nLINE \d+:|\s*Query was:|\s*\. SQLSTATE:", str(error))[0]
        return re.sub(r"(?s)^.*?(ERROR|FATAL): +|^\w+: (\[libpq\] )?", "", reason)

    def _cancel(self) -> None:
        for session in tuple(self._sessions):
            session.cancel()

    def _disconnect(self) -> None:
        while self._sessions:
            self._sessions.pop().close()
        if self._database:
            self._database.close()
            self._database = None


def _scanned(plan: dict[str, Any]) -> Iterator[str]:
    """Yields the names of the tables that `plan` scans sequentially."""
    if plan["Node Type"] == "Seq Scan":
        yield plan["Relation Name"]
    for step in plan.get("Plans", ()):
        yield from _scanned(step)


def _page_ranges(pages: int, count: int) -> list[str]:
    """Returns conditions that split a table by pages. Unlike key ranges, they need no key and no statistics."""
    starts = sorted({pages * number // count for number in range(count)})
    closed = [f"ctid >= '({start},0)' AND ctid < '({end},0)'" for start, end in pairwise(starts)]
    return [*closed, f"ctid >= '({starts[-1]},0)'"]


def _supervise(tasks: list[Future[Any]]) -> list[Future[Any]]:
    """Returns the tasks once all are done, or raises the error of the first that fails."""
    pending = set(tasks)
    while pending:
        # Once a JDBC source has started Java, Ctrl-C no longer wakes a wait that has no timeout.
        done, pending = wait(pending, timeout=0.1, return_when=FIRST_EXCEPTION)
        for task in done:
            task.result()
    return tasks
