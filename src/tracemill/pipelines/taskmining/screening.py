"""Maps rows to events, checks them and leaves out the excluded. It needs no key, so a desktop can do it too."""

from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from tracemill import duck
from tracemill.errors import DataError
from tracemill.pipelines.protocol import Surroundings, fingerprint
from tracemill.pipelines.taskmining import columns
from tracemill.pipelines.taskmining.conditions import DOMAIN_NAME
from tracemill.pipelines.taskmining.settings import Privacy, RawColumn, TaskMining
from tracemill.settings import DateOrder, Settings, Zone
from tracemill.sources.protocol import FILE_COLUMN, PROBLEM_COLUMN, ROW_COLUMN, FileFormat
from tracemill.timetext import read_times

PROBLEM = "__problem"
"""Why a row is set aside. NULL for an event."""
ROW = "__row"
ORIGIN = "__origin"
CONTENT_HASH = "__content"
"""What an event with no Id gets one from."""

# An upload that a desktop has screened has these columns too.
SCREENED_BY = "_screened_by"
"""The fingerprint of the privacy rules that it applied."""
DIGEST = "_digest"
"""The CONTENT_HASH, which cannot be worked out once the row is masked."""
COPY = "_copy"
"""Numbers the equal rows of a file, which may be sent in many uploads."""
MARKS = pa.schema([(SCREENED_BY, pa.string()), (DIGEST, pa.binary()), (COPY, pa.int64())])

MAX_CELL_BYTES = 20_000
_MAX_DURATION_SECONDS = 7 * 86400
# With a decimal comma, unless it could separate thousands.
_SECONDS = r"""coalesce(try_cast(Duration as double), case when not
    regexp_full_match(Duration, '[1-9]\d{0,2},\d{3}') then try_cast(replace(Duration, ',', '.') as double) end)"""
_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?$"
_DEFAULT_USER = "_default_user"
# A recorder fills these in itself, or they are worked out again.
_IGNORED = (FILE_COLUMN, ROW_COLUMN, PROBLEM_COLUMN, _DEFAULT_USER, *MARKS.names, "snippetid", "clipboardcontentid")
_NEEDED = ("Id", "TimestampUTC", "UserId", "SystemUser", "SessionId", "EventType", "Duration")
_ALWAYS = (*_NEEDED, PROBLEM, ROW, ORIGIN, CONTENT_HASH)
_TRIMMED = (*_NEEDED, *columns.PERSONAL, "ProcessName")


class IntakeRules(Settings):
    """The part of a pipeline's settings that desktops are told."""

    columns: dict[RawColumn, str] = {}
    defaults: dict[RawColumn, str] = {}
    timezone: Zone = "UTC"
    date_order: DateOrder | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    header_line: int | None = None
    sheet: str | None = None
    privacy: Privacy = Field(default_factory=Privacy)

    @classmethod
    def of(cls, pipeline: TaskMining, around: Surroundings) -> Self:
        zone, date_order = pipeline.time_spelling("", around)
        viewing = {name: Privacy.model_fields[name].default for name in ("min_group", "per_person")}
        own = {"timezone": zone, "date_order": date_order, "privacy": pipeline.privacy.model_copy(update=viewing)}
        return cls.model_validate({name: getattr(pipeline, name) for name in cls.model_fields} | own)

    def written(self) -> dict[str, Any]:
        """Without defaults, so that an older desktop refuses only a new option that is in use."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True)

    @property
    def file_format(self) -> FileFormat:
        return FileFormat(lenient=True, **self.model_dump(include={"encoding", "delimiter", "header_line", "sheet"}))

    @cached_property
    def privacy_fingerprint(self) -> str:
        return fingerprint(self.privacy)


def retention_limit(privacy: Privacy) -> datetime | None:
    return datetime.now(UTC) - timedelta(days=privacy.retain_days) if privacy.retain_days else None


class Screening:
    def __init__(self, db: duck.Connection, rules: IntakeRules) -> None:
        self.rules = rules
        self.unknown_columns: set[str] = set()
        """Those that were left out."""
        self._db = db

    def has_plain_times(self, chunk: pa.Table) -> bool:
        """Other spellings are worked out from all the rows, so those must not be mixed with a stranger's."""
        name = self._mapping(chunk).get("TimestampUTC")
        if name is None or chunk[name].type != pa.string():
            return name is not None and pa.types.is_temporal(chunk[name].type)
        return bool(pc.all(pc.match_substring_regex(chunk[name], _ISO_TIME)).as_py())

    def events(self, chunk: pa.Table, origin: str) -> pa.Table:
        """A row for each of `chunk`, which has `_row`. They are not private yet.

        Raises DataError if none of the file or upload can be used.
        """
        chunk = chunk.select([name for name in chunk.column_names if "\0" not in name])  # SQL cannot name those.
        self._db.register("chunk", chunk)
        theirs = self._mapping(chunk)
        if "TimestampUTC" not in theirs and columns.cells(chunk, PROBLEM_COLUMN).null_count > 1:
            raise DataError(f"{origin}: it has no column TimestampUTC. Name yours under `columns`.")
        self._db.execute(f"create or replace temp view mapped as {self._mapped(chunk, theirs)}")
        events = self._db.sql(self._checked(origin)).to_arrow_table()
        events = events.select([n for n in events.column_names if n in _ALWAYS or events[n].null_count < len(events)])
        kinds = events["EventType"].combine_chunks().dictionary_encode()
        usual = pa.array(map(columns.event_type, kinds.dictionary.to_pylist()), pa.string()).take(kinds.indices)
        return events.drop_columns("EventType").append_column("EventType", usual)

    def allowed(self, events: pa.Table) -> pa.Table:
        privacy = self.rules.privacy
        if limit := retention_limit(privacy):
            events = events.filter(pc.greater_equal(events["TimestampUTC"], limit).fill_null(True))
        if not (privacy.allow or privacy.deny):
            return events
        allowed = (
            f"{privacy.allow.sql if privacy.allow else 'true'} and not {privacy.deny.sql if privacy.deny else 'false'}"
        )
        self._db.register("tested", pa.table({n: columns.cells(events, n) for n in {*self._tested, "URL"}}))
        verdicts = self._db.sql(f"select {allowed} from (select *, {DOMAIN_NAME} as DomainName from tested)")
        return events.filter(pc.or_(verdicts.to_arrow_table().column(0), self._unread(events)))

    def _unread(self, events: pa.Table) -> pa.ChunkedArray:
        """A row that could not be read has no content to exclude, and its reason must not be lost."""
        unread = pc.is_valid(events[PROBLEM])
        defaults = {"UserId": self.rules.defaults.get("SystemUser"), **self.rules.defaults}
        for name in columns.RAW.keys() & events.column_names if events[PROBLEM].null_count < len(events) else ():
            default = defaults.get(name) or ""
            default = columns.event_type(default) if name == "EventType" else default
            unread = pc.and_(unread, pc.equal(events[name].cast(pa.string()), default).fill_null(True))
        return unread

    def _mapping(self, chunk: pa.Table) -> dict[str, str]:
        """Our columns, each with theirs."""
        present = {name.lower(): name for name in chunk.column_names}
        chosen = {ours: present[name.lower()] for ours, name in self.rules.columns.items() if name.lower() in present}
        rest = [name for name in chunk.column_names if name not in chosen.values() and name.lower() not in _IGNORED]
        self.unknown_columns.update(name for name in rest if columns.spelled(name) not in columns.RAW)
        return {ours: name for name in rest if (ours := columns.spelled(name)) and ours in columns.RAW} | chosen

    def _mapped(self, chunk: pa.Table, theirs: dict[str, str]) -> str:
        defaults, present = self.rules.defaults, chunk.column_names
        cells = {}
        for ours in dict.fromkeys([*theirs, *defaults, *_NEEDED, *self._tested]):
            choices = [f"nullif({duck.name(theirs[ours])}::varchar, '')"] if ours in theirs else []
            if ours in columns.PERSONAL:  # Such as the line end after a command's output.
                choices = [f"trim({choice}, chr(9) || chr(10) || chr(13))" for choice in choices]
            if ours in _TRIMMED:
                choices = [f"nullif(trim({choice}), '')" for choice in choices]
            choices += [duck.text(defaults[ours])] if ours in defaults else []
            choices += [_DEFAULT_USER] if ours == "SystemUser" and _DEFAULT_USER in present else []
            cells[ours] = f"coalesce({', '.join([*choices, 'null::varchar'])})"
        time = theirs.get("TimestampUTC")
        if time and pa.types.is_temporal(chunk[time].type):
            cells["TimestampUTC"] = duck.name(time)
        # Of the row as it came, so that mapping a further column later does not make new events of old ones.
        others = sorted((name for name in present if name != time and name.lower() not in _IGNORED), key=str.lower)
        content = "".join(
            f", {duck.text(name.lower() + '=')} || nullif({duck.name(name)}::varchar, '')" for name in others
        )
        cells[CONTENT_HASH] = f"case when {cells['Id']} is null then concat_ws(chr(31), '' {content}) end"
        cells[PROBLEM] = PROBLEM_COLUMN if PROBLEM_COLUMN in present else "null::varchar"
        cells[ROW] = ROW_COLUMN
        return f"select {', '.join(f'{sql} as {duck.name(name)}' for name, sql in cells.items())} from chunk"

    def _checked(self, origin: str) -> str:
        time = read_times(
            self._db, "mapped", "TimestampUTC", zone=self.rules.timezone, date_order=self.rules.date_order, place=origin
        )
        texts = [name for name in self._db.table("mapped").columns if columns.RAW.get(name) == pa.string()]
        too_long = " ".join(f"when strlen({duck.name(n)}) > {MAX_CELL_BYTES} then '{n}'" for n in texts)
        # Cut short, a cell could slip past the masks.
        quoted = """if(length(TimestampUTC::varchar) <= 40, ' "' || TimestampUTC::varchar || '"', '')"""
        return f"""
            with timed as (
                select *, {time.instant} as __time, {_SECONDS} as __seconds,
                    coalesce(UserId, SystemUser) as __user, case {too_long} end as __long
                from mapped
            )
            select * exclude (__time, __seconds, __user, __long) replace (
                __time as TimestampUTC, __seconds as Duration, __user as UserId,
                unhex(md5(epoch_us(__time) || {CONTENT_HASH})) as {CONTENT_HASH},
                coalesce({PROBLEM}, case
                    when TimestampUTC is null then 'no TimestampUTC'
                    when __time is null or __time not between '1970-01-01' and '2200-01-01'
                        then 'TimestampUTC' || {quoted} || ' is not a time from 1970 to 2199'
                    when __user is null then 'no SystemUser or UserId'
                    when EventType is null then 'no EventType'
                    when Duration is not null and (__seconds between 0 and {_MAX_DURATION_SECONDS}) is not true
                        then 'Duration is not a number of seconds, up to a week'
                    when __long is not null then __long || ' is over {MAX_CELL_BYTES:,} bytes'
                end) as {PROBLEM}
            ), {duck.text(origin)} as {ORIGIN}
            from timed"""

    @property
    def _tested(self) -> list[str]:
        privacy = self.rules.privacy
        tested = {column for condition in (privacy.allow, privacy.deny) if condition for column in condition.columns}
        return sorted("URL" if column == "DomainName" else column for column in tested)
