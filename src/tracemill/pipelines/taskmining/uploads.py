"""Takes events into the inbox."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import TypeAlias

import pyarrow as pa

from tracemill.pipelines.protocol import Surroundings
from tracemill.pipelines.taskmining.admission import PROBLEM, Admission
from tracemill.pipelines.taskmining.settings import TaskMining
from tracemill.sources.files import arrow_tables, record_tables
from tracemill.sources.protocol import ROW_COLUMN
from tracemill.store.inbox import Inbox

Events: TypeAlias = pa.Table | pa.RecordBatch | Mapping[str, object] | Iterable[Mapping[str, object]]


@dataclass(frozen=True)
class Receipt:
    accepted: int
    set_aside: int
    """They show in `status` after the next run."""
    excluded: int
    """By `allow`, `deny`, `retain_days` or `forget`. Nothing of them was stored."""


def upload(events: Events, name: str, pipeline: TaskMining, around: Surroundings, inbox: Inbox) -> Receipt:
    offered, parts = 0, []
    with closing(Admission(name, pipeline, around)) as admission:
        for chunk in _chunks(events):
            numbered = chunk.append_column(ROW_COLUMN, pa.arange(offered + 1, offered + len(chunk) + 1))
            offered += len(chunk)
            if len(chunk):
                parts.append(admission.admit(numbered, "an upload"))
    admitted, accepted = sum(map(len, parts)), sum(part[PROBLEM].null_count for part in parts)
    if admitted:
        inbox.add(pa.concat_tables(parts, promote_options="default"))
    return Receipt(accepted, admitted - accepted, offered - admitted)


def _chunks(events: Events) -> Iterable[pa.Table]:
    if isinstance(events, pa.Table | pa.RecordBatch):
        return arrow_tables(pa.table(events), "an upload")
    return record_tables([events] if isinstance(events, Mapping) else events)
