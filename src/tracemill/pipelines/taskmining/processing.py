"""Carries out one run: reads what is new, stores it in sessions, erases what must go, and derives the rest."""

from collections.abc import Iterable
from datetime import timedelta

from tracemill import duck
from tracemill.duck import quote_literal
from tracemill.pipelines.protocol import PipelineContext
from tracemill.pipelines.taskmining.derived.derivation import Derivation
from tracemill.pipelines.taskmining.intake.arrivals import USERS_FROM_FILES, Arrivals
from tracemill.pipelines.taskmining.intake.privacy import erased_users, name_pattern, person, tombstone
from tracemill.pipelines.taskmining.privacy_rules.settings import retention_limit
from tracemill.pipelines.taskmining.sessions.loading import load
from tracemill.pipelines.taskmining.sessions.program_names import ProgramNames
from tracemill.pipelines.taskmining.sessions.session_store import SessionStore
from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.pipelines.taskmining.tables import HISTORY, LIVE, SET_ASIDE, SET_ASIDE_SCHEMA
from tracemill.store.runs.run import Run
from tracemill.store.tables.staging import Matching

_SET_ASIDE_TEXT = """concat_ws(' ', Origin, regexp_extract(Reason, '".*"'), (Event ->> '$.*')::varchar)"""
"""SQL for the text in a set-aside row that came from the input, without tracemill's own wording."""
_SET_ASIDE_TIME = "least(SetAsideAt, try_cast(Event ->> 'TimestampUTC' as timestamptz))"


class Processing:
    def __init__(self, pipeline: TaskMining, run: Run, context: PipelineContext) -> None:
        self._pipeline = pipeline
        self._run = run
        self._context = context
        # Like any rule, a new gap waits for a full run: sessions cut in two ways could not be joined.
        self._stored_gap = timedelta(seconds=run.state.get("gap", pipeline.session_gap.total_seconds()))
        self._gap = pipeline.session_gap if run.full else self._stored_gap
        self._stored = SessionStore(run, self._gap, pipeline.session_timeout)
        self._program_names = ProgramNames(run, self._stored)
        if USERS_FROM_FILES not in run.state:
            run.state[USERS_FROM_FILES] = not self._has_default_user()
        self._derivation = Derivation(pipeline, run, self._stored, context)
        self._set_aside = run.amend(SET_ASIDE)
        self._set_aside.write(SET_ASIDE_SCHEMA.empty_table())

    def update(self, *, files: bool = True) -> None:
        run = self._run
        if self._gap != self._stored_gap:
            self._stored.reopen("SessionDerived")
        self._round("arrivals", files=files, everything=run.full)
        if run.full:
            with run.step("catch up"):
                self._round("latecomers", files=files, everything=False)
        with run.step("erase"):
            self._derivation.purge_old_dictionaries()
        with run.step("archive"):
            self._derivation.drop_checkpoints(self._stored.archive())
        self._derivation.list_rules()

    def forget(self, name: str) -> int:
        """Erases the person with the account `name`, and returns how many stored events they had."""
        db, account = self._run.db, person(self._context.pseudonym_key(), name)
        raw = " union all by name ".join(f"from {self._stored.tables[table].all_rows}" for table in (LIVE, HISTORY))
        ids = f"select UserId from ({raw}) where {quote_literal(account)} in (UserId, SystemUser)"
        theirs = (
            f"select UserId, sum(EventCount)::bigint from {self._stored.sessions} where UserId in ({ids}) group by 1"
        )
        counts = dict(db.sql(theirs).fetchall())
        # From here on no event of theirs is admitted, and if this run fails the next one erases them.
        self._context.tombstones(self._run.pipeline).add(map(tombstone, [account, *counts]))
        self._run.erase_history()
        self.update(files=False)
        # Rows that could not be read, or name no user, have not had the name masked.
        self._drop_set_aside(f"regexp_matches({_SET_ASIDE_TEXT}, {quote_literal(name_pattern(name))})")
        return sum(counts.values())

    def _has_default_user(self) -> bool:
        """Returns whether events are stored under the default user. Read again as another's, they would double."""
        names = [name for column, name in self._pipeline.defaults.items() if column in ("UserId", "SystemUser")]
        people = _listed(person(self._context.pseudonym_key(), name) for name in names) or "null"
        return bool(
            duck.value(self._run.db, f"select count(*) from {self._stored.sessions} where UserId in ({people})")
        )

    def _round(self, name: str, *, files: bool, everything: bool) -> None:
        run = self._run
        with run.step("read"):
            arrivals = Arrivals(self._pipeline, run, self._context, self._set_aside, name)
            arrivals.gather(files=files)
        with run.step("sessions"):
            self._program_names.add(arrivals.processes)
            load(run, self._stored, arrivals.events, self._context.engine)
        with run.step("erase"):
            self._erase_forgotten()
            self._erase_expired()
        with run.step("label"):
            derived = self._derivation.update(everything=everything)
        rules = self._pipeline.rules_fingerprint(self._context)
        if everything or "rules" not in run.state:
            run.state |= {"rules": rules, "gap": self._gap.total_seconds()}
        elif derived and run.state["rules"] != rules:
            run.state["rules"] = "mixed"

    def _erase_forgotten(self) -> None:
        tombstones = self._context.tombstones(self._run.pipeline).all()
        if not tombstones:
            return
        both = f"from {self._stored.sessions} union all by name from {self._set_aside.all_rows}"
        known = self._run.db.sql(f"select distinct unnest([UserId, SystemUser]) from ({both})").fetchall()
        if people := erased_users((user for (user,) in known), tombstones):
            theirs = f"UserId in ({_listed(people)}) or SystemUser in ({_listed(people)})"
            self._run.erase_history()
            self._stored.remove(theirs)
            self._program_names.drop_unused()
            self._drop_set_aside(theirs)

    def _erase_expired(self) -> None:
        limit = retention_limit(self._pipeline.privacy)
        oldest = (
            f"select least((select min(SessionStartUTC) from {self._stored.sessions}), "
            f"(select min({_SET_ASIDE_TIME}) from {self._set_aside.all_rows}))"
        )
        if limit is None or (duck.value(self._run.db, oldest) or limit) >= limit:
            return
        # An erasure ends all rollback, so it goes an hour further and is needed at most once an hour.
        until = quote_literal((limit + timedelta(hours=1)).isoformat())
        self._run.erase_history()
        self._stored.remove(f"EndUTC < {until}")
        self._stored.reopen(f"SessionStartUTC < {until}", keeping=f"TimestampUTC >= {until}")
        self._program_names.drop_unused()
        self._drop_set_aside(f"{_SET_ASIDE_TIME} < {until}")

    def _drop_set_aside(self, which: str) -> None:
        self._set_aside.supersede(Matching(SET_ASIDE_SCHEMA.names, f"from {self._set_aside.all_rows} where {which}"))
        self._set_aside.settle()


def _listed(values: Iterable[str]) -> str:
    return ", ".join(map(quote_literal, values))
