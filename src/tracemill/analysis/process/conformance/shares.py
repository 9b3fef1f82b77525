"""How many cases follow the model, in all and over time. An open case may still deviate, so it is counted apart."""

from dataclasses import dataclass
from datetime import date

from tracemill.analysis.process.periods import figures_by_period
from tracemill.analysis.process.selection import Selection

# A period's share is provisional once this part of its cases may be unfinished.
_MANY_UNFINISHED = 0.1


@dataclass(frozen=True)
class Shares:
    closed: int
    """Without `closed_by`, every case counts as closed."""
    conforming: int
    open: int
    open_deviating: int
    cut_short: int
    """In a log that does not say which cases are open: the young cases whose only fault is that they stop early."""
    unaligned: int
    """The cases that are past the limit of the search. No other count includes them."""

    @property
    def share(self) -> float | None:
        return self.conforming / self.closed if self.closed else None


@dataclass(frozen=True)
class Period:
    first_day: date
    last_day: date
    shares: Shares

    @property
    def is_provisional(self) -> bool:
        unfinished = self.shares.open + self.shares.cut_short
        return unfinished > 0 and unfinished >= _MANY_UNFINISHED * (self.shares.open + self.shares.closed)


def shares(selection: Selection) -> Shares:
    counts = ", ".join(f"count({value}) as {name}" for name, value in _counted_values(selection).items())
    return Shares(**selection.rows(f"select {counts} from cases", "cases")[0])


def shares_by_period(selection: Selection) -> tuple[str, list[Period]]:
    """Returns a unit for a chart, and the cases that started in each period."""
    values = _counted_values(selection)
    unit, rows = figures_by_period(selection, {name: ("count", value) for name, value in values.items()})
    return unit, [
        Period(row["first_day"], row["last_day"], Shares(*(row[name] or 0 for name in values))) for row in rows
    ]


def _counted_values(selection: Selection) -> dict[str, str]:
    """Returns SQL that is NULL unless a case counts, for each field of `Shares`."""
    log = selection.log
    is_open = "is_open" if log.kpis.closed_by else "false"
    # A case is young while it has been silent for less time than 9 in 10 of the conforming cases took in all.
    cases = log.scan("cases")
    usual = f"select quantile_cont(duration_seconds, 0.9) from {cases} where deviation_count = 0"
    newest = f"select epoch(max(ended_at)) from {cases} where ended_at <= now()"
    cut_short = f"""case_id in (
        select case_id from {log.scan("deviations")} join {cases} using (case_id)
        where epoch(ended_at) >= ({newest}) - coalesce(({usual}), 'infinity'::double)
        group by case_id having bool_and(seq > event_count)
    )"""
    tests = {
        "closed": f"not {is_open} and deviation_count is not null",
        "conforming": f"not {is_open} and deviation_count = 0",
        "open": f"{is_open} and deviation_count is not null",
        "open_deviating": f"{is_open} and deviation_count > 0",
        "cut_short": "false" if log.kpis.closed_by else cut_short,
        "unaligned": "deviation_count is null",
    }
    return {name: f"if({test}, true, null)" for name, test in tests.items()}
