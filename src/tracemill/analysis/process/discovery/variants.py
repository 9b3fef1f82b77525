"""Reads the variants that a model is discovered from."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Mapping

from tracemill.analysis.process.discovery.inductive_miner import Variant
from tracemill.analysis.process.selection import Selection
from tracemill.errors import QueryError

MAX_ACTIVITIES = 200
MAX_STEPS = 1_000_000
"""The most events, if each variant is counted once."""


def read_variants(selection: Selection) -> tuple[Counter[Variant], Counter[Variant]]:
    """Returns how many closed cases and how many open cases each variant has."""
    is_open = "is_open" if selection.log.kpis.closed_by else "false"
    closed: Counter[Variant] = Counter()
    still_open: Counter[Variant] = Counter()
    with selection.reading("cases", "variants") as db:
        size = "select sum(len(activities)), (select count(distinct a) from variants, unnest(activities) each(a))"
        ((steps, activities),) = db.sql(f"{size} from variants").fetchall()
        _check_size(selection.log.name, steps, activities)
        counts = f"select variant_id, {is_open} as is_open, count(*) as cases from cases group by all"
        rows = db.sql(f"select activities, is_open, cases from ({counts}) join variants using (variant_id)").fetchall()
    for variant, is_still_open, count in rows:
        (still_open if is_still_open else closed)[tuple(variant)] += count
    return closed, still_open


def with_open_cases(closed: Mapping[Variant, int], still_open: Mapping[Variant, int]) -> Counter[Variant]:
    """Adds to the closed variants what open cases show besides, without teaching that a case may stop half-way.

    An open case that is the beginning of a closed one adds nothing. Any other is continued as closed cases most often
    continue after its last activity. If none of them has that activity, it counts as it is.
    """
    variants = Counter(closed)
    in_order = sorted(closed)
    novel = [variant for variant in still_open if not _begins_any(variant, in_order)]
    endings = _usual_endings(closed, {variant[-1] for variant in novel})
    for variant in novel:
        variants[variant + endings.get(variant[-1], ())] += still_open[variant]
    return variants


def _begins_any(beginning: Variant, in_order: list[Variant]) -> bool:
    at = bisect_left(in_order, beginning)
    return at < len(in_order) and in_order[at][: len(beginning)] == beginning


def _usual_endings(closed: Mapping[Variant, int], activities: set[str]) -> dict[str, Variant]:
    endings: defaultdict[str, Counter[Variant]] = defaultdict(Counter)
    for variant, count in closed.items():
        last_at = {activity: at for at, activity in enumerate(variant)}
        for activity in last_at.keys() & activities:
            endings[activity][variant[last_at[activity] + 1 :]] += count
    return {activity: max(sorted(counts), key=counts.__getitem__) for activity, counts in endings.items()}


def _check_size(name: str, steps: int | None, activities: int) -> None:
    if not steps:
        raise QueryError(f"There is no case of {name} to discover a model from. Check the filters.")
    if activities > MAX_ACTIVITIES:
        raise QueryError(
            f"{name} has {activities:,} activities, and a model is discovered for at most {MAX_ACTIVITIES}. "
            "Filter the log to the activities that matter."
        )
    if steps > MAX_STEPS:
        raise QueryError(
            f"The variants of {name} have {steps:,} steps in all, and a model is discovered from at most "
            f"{MAX_STEPS:,}. Filter the log to a period, or to its most frequent variants."
        )
