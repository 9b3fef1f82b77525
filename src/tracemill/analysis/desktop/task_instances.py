"""The single instances of a task. Each is one person's work, so they are not for those who may only see totals."""

from typing import Literal

from tracemill.analysis.desktop.totals import Row, Scope
from tracemill.duck import quote_literal

Order = Literal["longest", "shortest", "latest"]
Status = Literal["complete", "incomplete"]

PER_PAGE = 50
_STEPS_SHOWN = 100
_ORDERS: dict[Order, str] = {
    "longest": "DurationSeconds desc",
    "shortest": "DurationSeconds",
    "latest": "StartUTC desc",
}


def instances(scope: Scope, task_id: int, status: Status, order: Order, page: int, *, with_person: bool) -> list[Row]:
    """Returns one page of instances, from 1, with their first `Steps`. It is empty unless `min_group` is 1."""
    ranking = f"order by {_ORDERS[order]}, StartUTC, InstanceId"
    return scope.fetch(f"""
        with listed as materialized (
            from {scope.rows("Task_Instances")}
            where TaskId = {task_id:d} and Status = {quote_literal(status)} and {scope.min_group:d} = 1
            {ranking} limit {PER_PAGE} offset {(page - 1) * PER_PAGE:d}
        ),
        steps as (
            select InstanceId, min_by(Step, Seq, {_STEPS_SHOWN}) as Steps, count(*) as StepCount
            from {scope.scan("Task_Steps")} semi join listed using (InstanceId)
            where TaskId = {task_id:d} group by InstanceId
        )
        select StartUTC, DurationSeconds, ActiveSeconds, EventCount, coalesce(Steps, []) as Steps,
            coalesce(StepCount, 0) as StepCount, {"UserId" if with_person else "null"} as Person
        from listed left join steps using (InstanceId) {ranking}""")
