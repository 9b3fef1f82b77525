"""Maps rows to events, checks them and leaves out the excluded. It needs no key, so a desktop can do it too."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from tracemill import duck
from tracemill.duck import quote_identifier, quote_literal
from tracemill.errors import DataError
from tracemill.pipelines.taskmining import columns
from tracemill.pipelines.taskmining.column_names import MAX_CELL_BYTES
from tracemill.pipelines.taskmining.intake import addresses, durations
from tracemill.pipelines.taskmining.intake.caveats import CAVEATS, Caveat, with_caveat
from tracemill.pipelines.taskmining.intake.file_users import FileUser
from tracemill.pipelines.taskmining.privacy_rules import exclusion
from tracemill.pipelines.taskmining.privacy_rules.settings import SCREENED_BY, IntakeRules, retention_limit
from tracemill.pipelines.taskmining.rules.conditions import DOMAIN_NAME
from tracemill.sources.files.activitywatch.buckets import DOUBTFUL_PAGE, DOUBTFUL_URL
from tracemill.sources.protocol import FILE_COLUMN, PROBLEM_COLUMN, ROW_COLUMN
from tracemill.timetext import read_times

PROBLEM = "__problem"
"""The column that says why a row is set aside. It is NULL for a usable event."""
ROW = "__row"
ORIGIN = "__origin"
CONTENT_HASH = "__content"
"""The column with the hash of a row's cells, from which an event with no Id gets one."""

# An upload of files that a desktop has screened has these columns too, besides SCREENED_BY.
DIGEST = "_digest"
"""The column that carries the CONTENT_HASH, which cannot be worked out once the row is masked."""
COPY = "_copy"
"""The column that numbers the equal rows of a file, which may be sent in many uploads."""
MARKS = pa.schema([(SCREENED_BY, pa.string()), (DIGEST, pa.binary()), (COPY, pa.int64())])

_ISO_TIME = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)?$"
_DEFAULT_USER = "_default_user"
_DOUBTS = [DOUBTFUL_URL, DOUBTFUL_PAGE]
# These input columns are no content of an event: a reader adds them, or they are derived again.
_IGNORED = (
    *(FILE_COLUMN, ROW_COLUMN, PROBLEM_COLUMN, _DEFAULT_USER, *_DOUBTS, *MARKS.names),
    *("snippetid", "clipboardcontentid"),
)
_IN_BROWSER = "__in_browser"
_USERS = ("UserId", "SystemUser")
_NEEDED = ("Id", "TimestampUTC", "UserId", "SystemUser", "SessionId", "EventType", "Duration")
_ALWAYS = (*_NEEDED, PROBLEM, ROW, ORIGIN, CONTENT_HASH, CAVEATS, *_DOUBTS)
_TRIMMED = (*_NEEDED, *columns.PERSONAL, "ProcessName")


class Screening:
    def __init__(self, db: duck.Connection, rules: IntakeRules, *, users_from_files: bool = False) -> None:
        """With `users_from_files`, each origin must be one file, whose chunks come in order.

        `db` is set to one thread. Results are matched with rows by position, and several threads would reorder the
        result of any query with a join, which DuckDB also makes of a long IN list.
        """
        db.execute("set threads = 1")
        self.rules = rules
        self.unknown_columns: set[str] = set()
        """The input columns that were left out, because no event column has their name."""
        self.not_allowed_without_address = 0
        """How many events in a browser were left out that a known address might have let through."""
        self._db = db
        self._file_users = defaultdict[str, FileUser](FileUser) if users_from_files else None

    def has_plain_times(self, chunk: pa.Table) -> bool:
        """Returns whether each time and duration in `chunk` can be read without looking at the other rows.

        Other formats are worked out from all the rows, so such rows must not be mixed with another upload's.
        """
        if self._may_use_decimal_comma(chunk):
            return False
        name = self._mapping(chunk).get("TimestampUTC")
        if name is None or chunk[name].type != pa.string():
            return name is not None and pa.types.is_temporal(chunk[name].type)
        return bool(pc.all(pc.match_substring_regex(chunk[name], _ISO_TIME)).as_py())

    def events(self, chunk: pa.Table, origin: str) -> pa.Table:
        """Returns an event for each row of `chunk`, which must have the column `_row`. Nothing is masked yet.

        Raises DataError if none of the file or upload can be used.
        """
        chunk = chunk.select([name for name in chunk.column_names if "\0" not in name])  # SQL cannot name those.
        self._db.register("chunk", chunk)
        mapping = self._mapping(chunk)
        if (
            "TimestampUTC" not in {*mapping, *self.rules.defaults}
            and columns.cells(chunk, PROBLEM_COLUMN).null_count > 1
        ):
            raise DataError(f"{origin}: it has no column TimestampUTC. Name yours under `columns`.")
        self._db.execute(f"create or replace temp view mapped as {self._mapped(chunk, mapping, origin)}")
        seconds = "null::double"
        if "Duration" in {*mapping, *self.rules.defaults}:
            seconds = durations.seconds_sql(decimal_comma=self._may_use_decimal_comma(chunk))
        events = self._db.sql(self._checked(origin, seconds)).to_arrow_table()
        events = events.select([n for n in events.column_names if n in _ALWAYS or events[n].null_count < len(events)])
        kinds = events["EventType"].combine_chunks().dictionary_encode()
        usual = pa.array(map(columns.event_type, kinds.dictionary.to_pylist()), pa.string()).take(kinds.indices)
        events = events.drop_columns("EventType").append_column("EventType", usual)
        if self.rules.privacy.tests_addresses():
            events = events.append_column(_IN_BROWSER, addresses.in_a_browser(self._db, events, self.rules.privacy))
        return events

    def allowed(self, events: pa.Table) -> pa.Table:
        """Returns the events that `allow`, `deny` and `retain_days` let through. Call `without_unknown_pages` next."""
        privacy = self.rules.privacy
        if limit := retention_limit(privacy):
            events = events.filter(pc.greater_equal(events["TimestampUTC"], limit).fill_null(True))
        if not (privacy.allow or privacy.deny):
            return events
        admitted = self._tested_by(exclusion.admits_sql(privacy), events, *exclusion.PRESENCE_COLUMNS)
        allowed = pc.or_(admitted, self._unread(events))
        if _IN_BROWSER in events.column_names:
            self.not_allowed_without_address += pc.sum(self._undecided(events.filter(pc.invert(allowed)))).as_py() or 0
        return events.filter(allowed)

    def without_unknown_pages(self, events: pa.Table) -> pa.Table:
        """Empties the page's details in each event that its unknown address might have excluded."""
        if _IN_BROWSER in events.column_names:
            if pc.any(undecided := self._undecided(events)).as_py():
                events = addresses.without_page(events, undecided, self.rules.defaults)
                events = with_caveat(events, Caveat.TITLE_WITHHELD, undecided)
            events = events.drop_columns(_IN_BROWSER)
        return events.drop_columns(_DOUBTS)

    def _undecided(self, events: pa.Table) -> pa.ChunkedArray:
        """Marks the events whose address is unknown, and for which the address would decide the privacy rules."""
        sql = exclusion.undecided_sql(self.rules.privacy, _IN_BROWSER, DOUBTFUL_URL, DOUBTFUL_PAGE)
        return self._tested_by(sql, events, _IN_BROWSER, *_DOUBTS)

    def _tested_by(self, condition: str, events: pa.Table, *flags: str) -> pa.ChunkedArray:
        if not len(events):
            return pa.chunked_array([], pa.bool_())  # Compiling the query's patterns takes long, even for no rows.
        columns_tested = {name: columns.cells(events, name) for name in {*self._tested, "URL", *flags}}
        self._db.register("tested", pa.table(columns_tested | {"__place": pa.arange(0, len(events))}))
        tested = f"(select *, {DOMAIN_NAME} as DomainName from tested)"
        return self._db.sql(f"select {condition} from {tested} order by __place").to_arrow_table()[0]

    def _unread(self, events: pa.Table) -> pa.ChunkedArray:
        """Marks the rows that could not be read. They have no content to exclude, and their reason must not be lost."""
        unread = pc.is_valid(events[PROBLEM])
        defaults = {"UserId": self.rules.defaults.get("SystemUser"), **self.rules.defaults}
        for name in columns.RAW.keys() & events.column_names if events[PROBLEM].null_count < len(events) else ():
            default = defaults.get(name) or ""
            default = columns.event_type(default) if name == "EventType" else default
            unread = pc.and_(unread, pc.equal(events[name].cast(pa.string()), default).fill_null(True))
        return unread

    def _may_use_decimal_comma(self, chunk: pa.Table) -> bool:
        name = self._mapping(chunk).get("Duration")
        return name is not None and durations.may_use_decimal_comma(chunk[name])

    def _mapping(self, chunk: pa.Table) -> dict[str, str]:
        """Returns the name of the input column for each event column that `chunk` has."""
        present = {name.lower(): name for name in chunk.column_names}
        chosen = {
            column: present[name.lower()] for column, name in self.rules.columns.items() if name.lower() in present
        }
        rest = [name for name in chunk.column_names if name not in chosen.values() and name.lower() not in _IGNORED]
        self.unknown_columns.update(name for name in rest if columns.spelled(name) not in columns.RAW)
        return {column: name for name in rest if (column := columns.spelled(name)) and column in columns.RAW} | chosen

    def _mapped(self, chunk: pa.Table, mapping: dict[str, str], origin: str) -> str:
        defaults, present = self.rules.defaults, chunk.column_names
        users, caveats = self._users(chunk, mapping, origin)
        cells = {}
        for column in dict.fromkeys([*mapping, *defaults, *_NEEDED, *self._tested]):
            choices = [users.get(column) or _cell(chunk, mapping, column)]
            choices += [quote_literal(defaults[column])] if column in defaults else []
            choices += [_DEFAULT_USER] if column == "SystemUser" and _DEFAULT_USER in present else []
            cells[column] = f"coalesce({', '.join(choices)})"
        cells[CAVEATS] = f"({caveats})::bigint"
        cells |= {name: f"try_cast({name} as boolean) is true" if name in present else "false" for name in _DOUBTS}
        time = mapping.get("TimestampUTC")
        if time and pa.types.is_temporal(chunk[time].type):
            cells["TimestampUTC"] = quote_identifier(time)
        # The hash is of the row as it came, so that mapping a further column later does not duplicate old events.
        others = sorted((name for name in present if name != time and name.lower() not in _IGNORED), key=str.lower)
        content = "".join(
            f", {quote_literal(name.lower() + '=')} || nullif({quote_identifier(name)}::varchar, '')" for name in others
        )
        cells[CONTENT_HASH] = f"case when {cells['Id']} is null then concat_ws(chr(31), '' {content}) end"
        cells[PROBLEM] = PROBLEM_COLUMN if PROBLEM_COLUMN in present else "null::varchar"
        cells[ROW] = ROW_COLUMN
        return f"select {', '.join(f'{sql} as {quote_identifier(name)}' for name, sql in cells.items())} from chunk"

    def _users(self, chunk: pa.Table, mapping: dict[str, str], origin: str) -> tuple[dict[str, str], str]:
        """Returns SQL for the cells that name the user, and SQL for the caveat of a row that names none."""
        cells = {column: _cell(chunk, mapping, column) for column in _USERS}
        default = self.rules.default_user
        # A default UserId overrules each row's SystemUser, so all rows are one person's anyway.
        if not default or mapping.keys().isdisjoint(["UserId"] if "UserId" in self.rules.defaults else _USERS):
            return cells, "0"
        user = FileUser() if self._file_users is None else self._file_users[origin]
        user.read(self._db, "chunk", *cells.values())
        if not user.name or user.name.lower() == default.lower():
            return cells, "0"
        unnamed = f"coalesce({', '.join(cells.values())}) is null"
        adopted = "false" if self._file_users is None else f"{unnamed} and {user.is_alone()}"
        for column, name in zip(_USERS, (user.user_id, user.system_user), strict=True):
            cells[column] = f"if({adopted}, {quote_literal(name)}, {cells[column]})" if name else cells[column]
        caveats = f"when {adopted} then {Caveat.USER_FROM_FILE:d} when {unnamed} then {Caveat.USER_FROM_DEFAULTS:d}"
        return cells, f"case {caveats} else 0 end"

    def _checked(self, origin: str, seconds: str) -> str:
        time = read_times(
            self._db, "mapped", "TimestampUTC", zone=self.rules.timezone, date_order=self.rules.date_order, place=origin
        )
        texts = [name for name in self._db.table("mapped").columns if columns.RAW.get(name) == pa.string()]
        too_long = " ".join(f"when strlen({quote_identifier(n)}) > {MAX_CELL_BYTES} then '{n}'" for n in texts)
        # Cut short, a cell could slip past the masks.
        quoted = """if(length(TimestampUTC::varchar) <= 40, ' "' || TimestampUTC::varchar || '"', '')"""
        return f"""
            with timed as (
                select *, {time.instant} as __time, {seconds} as __seconds,
                    coalesce(UserId, SystemUser) as __user, case {too_long} end as __long
                from mapped
            )
            select * exclude (__time, __seconds, __user, __long) replace (
                __time as TimestampUTC, __seconds as Duration, __user as UserId,
                {CAVEATS} | if(Duration is not null and __seconds is null, {Caveat.UNREADABLE_DURATION:d}, 0)
                    as {CAVEATS},
                unhex(md5(epoch_us(__time) || {CONTENT_HASH})) as {CONTENT_HASH},
                coalesce({PROBLEM}, case
                    when TimestampUTC is null then 'no TimestampUTC'
                    when __time is null or __time not between '1970-01-01' and '2200-01-01'
                        then 'TimestampUTC' || {quoted} || ' is not a time from 1970 to 2199'
                    when __user is null then 'no SystemUser or UserId'
                    when EventType is null then 'no EventType'
                    when __long is not null then __long || ' is over {MAX_CELL_BYTES:,} bytes'
                end) as {PROBLEM}
            ), {quote_literal(origin)} as {ORIGIN}
            from timed"""

    @property
    def _tested(self) -> list[str]:
        return sorted("URL" if column == "DomainName" else column for column in self.rules.privacy.tested_columns())


def _cell(chunk: pa.Table, mapping: dict[str, str], column: str) -> str:
    """Returns SQL for the text of one event column, which is NULL if the input lacks it."""
    if column not in mapping:
        return "null::varchar"
    cell, cells = f"nullif({quote_identifier(mapping[column])}::varchar, '')", chunk[mapping[column]]
    # Arrow finds out that there is nothing to trim several times faster than DuckDB trims nothing.
    if column not in _TRIMMED or (cells.type == pa.string() and pc.utf8_trim_whitespace(cells).equals(cells)):
        return cell
    if column in columns.PERSONAL:  # Such as the line end after a command's output.
        cell = f"trim({cell}, chr(9) || chr(10) || chr(13))"
    return f"nullif(trim({cell}), '')"
