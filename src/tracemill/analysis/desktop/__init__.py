"""Queries on a task-mining pipeline: time, switches, pastes, tasks, and previews of rules.

`Visibility.open_desktop` or `Scope.open` yields a `Scope`, which each of these entry points takes first:

- `totals.totals`, `totals.grand_total`, `totals.time_by_period` and `totals.people` return the totals.
- `task_totals.task_summaries`, `task_totals.durations` and `task_totals.task_steps` describe tasks.
- `suggestions.suggest` finds tasks that have no rule, and `automation` says what automating a task would save.
- `recorder_gaps.gap_for_pastes` and `recorder_gaps.gap_for_task` explain why a view is empty.

`preview.preview` and `rule_preview.try_out` take a snapshot instead, and try rules on the latest events.
"""
