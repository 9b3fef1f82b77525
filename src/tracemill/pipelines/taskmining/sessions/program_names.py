"""Records the spelling of each program's name that labels use.

The spelling that arrived first stays. It is kept in the run's state, so a delta and a full run label alike.
"""

from collections.abc import Iterable

import pyarrow as pa

from tracemill.duck import quote_identifiers
from tracemill.pipelines.taskmining.intake.spellings import SPELLINGS, spelled_program, without_extension
from tracemill.pipelines.taskmining.sessions.session_store import SessionStore
from tracemill.pipelines.taskmining.tables import HISTORY, LIVE, SESSION
from tracemill.store.runs.run import Run


class ProgramNames:
    def __init__(self, run: Run, stored: SessionStore) -> None:
        self._run = run
        self._stored = stored
        if SPELLINGS not in run.state:
            self._settle_stored()

    def add(self, processes: Iterable[str]) -> None:
        """Takes values of ProcessName in order of arrival."""
        names = [spelled_program(process, {}) for process in processes]
        self._run.state[SPELLINGS] = {name.lower(): name for name in reversed(names)} | self._run.state[SPELLINGS]

    def drop_unused(self) -> None:
        """Drops the names that no stored event has any more, as after an erasure."""
        used = {spelled_program(process, {}).lower() for process in self._processes(self._events)}
        self._run.state[SPELLINGS] = {key: name for key, name in self._run.state[SPELLINGS].items() if key in used}

    def _settle_stored(self) -> None:
        """Picks the commonest spelling in events of version 0.1.0, and has sessions with another labelled again."""
        self._run.state[SPELLINGS] = {}
        self.add(processes := self._processes(self._events, "count(*) desc"))
        known = self._run.state[SPELLINGS]
        if others := [name for name in processes if spelled_program(name, known) != without_extension(name)]:
            self._run.db.register("_respelled", pa.table({"ProcessName": others}))
            self._run.db.execute(
                f"insert into _outdated_sessions select distinct {quote_identifiers(SESSION)} "
                f"from {self._events} semi join _respelled using (ProcessName)"
            )

    def _processes(self, events: str, order: str = "ProcessName") -> list[str]:
        query = f"select ProcessName from {events} where ProcessName is not null group by 1 order by {order}, 1"
        return [process for (process,) in self._run.db.sql(query).fetchall()]

    @property
    def _events(self) -> str:
        tables = (f"from {self._stored.tables[name].all_rows}" for name in (LIVE, HISTORY))
        return f"({' union all by name '.join(tables)})"
