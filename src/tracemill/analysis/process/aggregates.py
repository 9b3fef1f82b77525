"""The explorer's figures as aggregates over `cases`, which is how a dashboard's tile holds them.

None of them leaves cases out. A tile's filters do that, so that its count of cases and its link match its figure.
"""

from tracemill.analysis.process.columns import LogColumn
from tracemill.analysis.process.published import PublishedLog
from tracemill.analysis.process.timing import Timing, average_of
from tracemill.duck import quote_identifier

CASES = "count(*)"
EVENTS = "sum(event_count)"
VARIANTS = "count(distinct variant_id)"
REWORK_SHARE = "avg((rework_count > 0)::int)"
CONFORMING_SHARE = "avg((deviation_count = 0)::int)"
MEDIAN_AGE = "median(age_seconds)"
GREATEST_AGE = "max(age_seconds)"


def average(log: PublishedLog, timing: Timing) -> str:
    return f"{average_of(log, timing.column)}({_measured(timing)})"


def p90(timing: Timing) -> str:
    return f"quantile_cont({_measured(timing)}, 0.9)"


def total(column: LogColumn) -> str:
    return f"sum({column.as_number})"


def violation_rate(check: str) -> str:
    """The share of violated cases. Its tile must keep only those that are met or violated."""
    return f"avg(({quote_identifier(check)} = 'violated')::int)"


def _measured(timing: Timing) -> str:
    return quote_identifier(timing.column) if timing.measure else timing.column
