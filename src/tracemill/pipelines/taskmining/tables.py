"""The names and schemas of the tables that a task-mining pipeline publishes."""

import pyarrow as pa

from tracemill.pipelines.taskmining.columns import USUAL
from tracemill.store.catalog.publications import INTERNAL
from tracemill.store.tables.types import INSTANT

SESSION = ("SessionStartUTC", "UserId", "SessionId")
"""Every row that belongs to a session has these. The start lets a delta find its files without a personal column."""

LIVE = "user_interaction_event_log"
HISTORY = "user_interaction_event_log_history"
SESSIONS = "Sessions"
SET_ASIDE = "Set_Aside"
LABELED = "TM_Labeled_Data"
CHECKPOINTS = f"{INTERNAL}checkpoints"

_TYPES = {
    **dict.fromkeys(("SessionStartUTC", "TimestampUTC", "StartUTC", "EndUTC", "SetAsideAt"), INSTANT),
    **dict.fromkeys(("TimeDelta", "ActiveSeconds", "DurationSeconds"), pa.float64()),
    **dict.fromkeys(("TaskId", "BusinessEventId", "EventCount", "Seq", "Arrival", "Count", "Row"), pa.int64()),
    **dict.fromkeys(("SessionDerived", "Archived", "Productive"), pa.bool_()),
    "Day": pa.date32(),
}


def _schema(*names: str) -> pa.Schema:
    return pa.schema((name, _TYPES.get(name, pa.string())) for name in dict.fromkeys(" ".join(names).split()))


RAW_SCHEMA = pa.schema([*USUAL, *_schema("SessionStartUTC SessionDerived Seq Arrival")])
"""`Seq` is the place in the session. `Arrival` counts a user's events of one instant in the order they came."""
STORED = {
    LIVE: RAW_SCHEMA,
    HISTORY: RAW_SCHEMA,
    SESSIONS: _schema(*SESSION, "SystemUser EndUTC EventCount SessionDerived Archived"),
}
"""The schemas of the tables that hold the events as they came in."""

_LABEL_COLUMNS = "Application Screen Document DomainName SnippetId ClipboardContentId TimeDelta ActiveSeconds"
DERIVED = {
    LABELED: pa.schema([*RAW_SCHEMA, *_schema(_LABEL_COLUMNS)]),
    "Task_Instances": _schema(
        "InstanceId TaskId UserId SessionId StartUTC EndUTC DurationSeconds ActiveSeconds EventCount Status", *SESSION
    ),
    "Tasks_Join": _schema("InstanceId EventId Seq", *SESSION),
    "Task_Steps": _schema("InstanceId TaskId Task Seq Step Application Screen StartUTC EndUTC", *SESSION),
    "Business_Event_Instances": _schema("InstanceId BusinessEventId EventId UserId TimestampUTC", *SESSION),
    "Business_Event_Object_Attributes": _schema("InstanceId Name Value", *SESSION),
    "Active_Time": _schema("Day UserId Application Screen Productive ActiveSeconds", *SESSION),
    "Application_Switches": _schema("Day UserId FromApplication ToApplication Count", *SESSION),
    "Copy_Paste_Flows": _schema("Day UserId FromApplication FromDocument ToApplication ToScreen Count", *SESSION),
}
"""The schemas of the tables that the rules derive from the stored events, session by session."""
TOTALS = {"Active_Time": "ActiveSeconds", "Application_Switches": "Count", "Copy_Paste_Flows": "Count"}
"""The derived tables that add up a session's events, each with the column of its total."""
REVISED = {
    LABELED: (*SESSION, "TimestampUTC", "Seq"),
    "Task_Instances": (*SESSION, "EndUTC", "InstanceId"),
    "Task_Steps": (*SESSION, "EndUTC", "InstanceId", "Seq"),
}
"""The derived tables in which later events change a session's last rows, each with the columns that identify a row."""


def found_by(table: str) -> list[str]:
    """Returns the times by which a delta skips a table's files. Only a row's own time tells today's files apart."""
    columns = RAW_SCHEMA.names if table in (LIVE, HISTORY) else REVISED.get(table, SESSION)
    return [column for column in columns if _TYPES.get(column) == INSTANT]


TASKS_SCHEMA = _schema("TaskId Name Description")
BUSINESS_EVENTS_SCHEMA = _schema("BusinessEventId Name")
SET_ASIDE_SCHEMA = _schema("Origin Row Reason SetAsideAt UserId SystemUser Event OriginId")
