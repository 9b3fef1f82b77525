"""The published extra and skipped steps, told apart as a reader would tell them.

An alignment knows only those two. A step that is extra in one place and skipped in another was done out of order, and
an extra step that the case also does in its right place was repeated.
"""

from collections.abc import Sequence

from tracemill.analysis.process.filters import DeviationKind
from tracemill.analysis.process.published import PublishedLog
from tracemill.pipelines.eventlog.kpis.spans import is_any_of

_PREDICATES: dict[DeviationKind | None, str] = {
    "skipped": "was skipped",
    "extra": "was an extra step",
    "repeated": "was repeated",
    "out_of_order": "was done out of order",
    None: "deviates from the model",
}


def in_words(activity: str, kind: DeviationKind | None) -> str:
    return f"{activity} {_PREDICATES[kind]}"


def by_variant(log: PublishedLog, activities: Sequence[str] = (), cases: str = "true") -> str:
    """Returns a FROM clause with `variant_id, kind, activity, seq, due_seq, step`, for these activities or for all.

    `seq` is the event that does not fit, and `due_seq` the event before which the model has the step. `step` is the id
    of the model's step that was missed or repeated, or else of the last one before an extra event. The cases of a
    published variant all deviate alike, so one of those that meet the condition `cases` stands for them.
    """
    return f"""(
        with numbered as (
            select variant_id, kind, activity, seq, element_id,
                row_number() over (partition by variant_id, activity, kind order by seq) as occurrence
            from {log.scan("deviations")} join (
                select variant_id, min(case_id) as case_id from {log.scan("cases")}
                where deviation_count > 0 and {cases} group by variant_id
            ) using (case_id)
            where {is_any_of("activity", activities) if activities else "true"}
        ), paired as (
            select variant_id, activity,
                max(seq) filter (kind = 'extra') as seq, max(seq) filter (kind = 'skipped') as due_seq,
                first(element_id order by kind = 'extra') as element_id
            from numbered group by variant_id, activity, occurrence
        ), classified as (
            select paired.*, case
                when seq is null then 'skipped'
                when due_seq is not null then 'out_of_order'
                when len(list_filter(activities, lambda name: name = activity))
                    > count(*) filter (due_seq is null) over (partition by variant_id, activity) then 'repeated'
                else 'extra' end as kind
            from paired join {log.scan("variants")} using (variant_id)
        ), only_steps as (
            select activity, min(element_id) as only_step from {log.scan("model_labels")}
            group by activity having count(*) = 1
        )
        select variant_id, kind, activity, seq, due_seq,
            coalesce(if(kind = 'repeated', only_step, null), element_id, '') as step
        from classified left join only_steps using (activity)
    )"""


def with_neighbours(log: PublishedLog, cases: str = "true") -> str:
    """Like `by_variant`, with a `neighbour`: the activity that tells where in the case the deviation lies, or NULL.

    For a skipped or a late step, it is the one that should have waited. For an early step, it is the one that should
    have come first, if there is no doubt which. For any other, it is the last event before it that is not ignored.
    """
    return f"""(
        with found as materialized (from {by_variant(log, cases=cases)}), events as materialized (
            select variant_id, unnest(activities) as name, unnest(event_elements) is not null as fits,
                generate_subscripts(activities, 1) as seq
            from {log.scan("variants")} join {log.scan("alignments")} using (variant_id)
            semi join found using (variant_id)
        ), fitting as (
            from events where fits
        ), compared as (
            from events anti join {log.scan("model_labels")} on name = activity and status = 'ignored'
        )
        select found.*, case
            when due_seq is null then previous.name
            when found.seq < due_seq then if(later.seq = last_before_due.seq, later.name, null)
            else later.name end as neighbour
        from found
        asof left join compared previous
            on previous.variant_id = found.variant_id and previous.seq < coalesce(found.seq, 0)
        asof left join fitting later on later.variant_id = found.variant_id and later.seq >= least(found.seq, due_seq)
        asof left join fitting last_before_due
            on last_before_due.variant_id = found.variant_id and last_before_due.seq < coalesce(due_seq, 0)
    )"""
