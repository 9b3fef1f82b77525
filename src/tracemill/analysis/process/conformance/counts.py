"""How many cases pass each part of the model, and how many leave it at each step."""

from tracemill.analysis.process.conformance import deviations
from tracemill.analysis.process.selection import Row, Selection


def cases_in_place(selection: Selection) -> dict[str, int]:
    """Returns, by the id of each step, the cases that did it where the model has it."""
    return _cases_by_element(selection, "event_elements")


def cases_passing(selection: Selection) -> dict[str, int]:
    """Returns, by the id of each node and flow, the cases whose nearest way through the model leads along it."""
    return _cases_by_element(selection, "path")


def deviations_by_step(selection: Selection) -> list[Row]:
    """Returns `step, kind, activity, case_count`, commonest first, and whether that deviation is `also_elsewhere`."""
    query = f"""
        select step, kind, activity, sum(cases)::bigint as case_count,
            count(*) over (partition by kind, activity) > 1 as also_elsewhere
        from (select distinct variant_id, step, kind, activity from {deviations.by_variant(selection.log)})
        join {_variant_sizes(selection)} using (variant_id)
        group by step, kind, activity order by case_count desc, activity, kind, step"""
    return selection.rows(query, "cases")


def _cases_by_element(selection: Selection, column: str) -> dict[str, int]:
    query = f"""
        select element, sum(cases)::bigint as case_count from (
            select unnest(list_distinct({column})) as element, cases
            from {selection.log.scan("alignments")} join {_variant_sizes(selection)} using (variant_id)
        ) group by element"""
    return {row["element"]: row["case_count"] for row in selection.rows(query, "cases")}


def _variant_sizes(selection: Selection) -> str:
    """Alignments go by the published variants, which filters on events number anew."""
    chosen = f"{selection.log.scan('cases')} semi join cases using (case_id)"
    return f"(select variant_id, count(*) as cases from {chosen} group by variant_id)"
