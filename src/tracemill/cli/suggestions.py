"""Prints suggested tasks for a person to read."""

import json

from tracemill.analysis.desktop.automation.assessment import all_warnings
from tracemill.analysis.desktop.suggestions import Suggestions
from tracemill.analysis.formatting import brief, estimate
from tracemill.cli.display import print_table, printable


def print_suggestions(found: Suggestions) -> None:
    rows = []
    for task in found.tasks:
        usage, year = task.assessment.usage, task.assessment.year
        seen = (f"{usage.instances:,}", f"{usage.people:,}", brief(usage.median_seconds))
        yearly = (year.hours, year.saved_hours, year.saved_fte, year.saved_money)
        rows.append([task.name, *seen, f"{task.assessment.profile.automation:.2f}", *map(estimate, yearly)])
    savings = found.tasks[0].assessment.savings
    headings = ["Task", "Instances", "People", "Median", "Automation", "Hours a year", "Saved", "FTE"]
    print_table([*headings, savings.currency or "Money"], rows, numeric=[False] + [True] * len(headings))
    print(f"\n{printable(found.tasks[0].assessment.assumptions)}")
    if savings.hourly_rate is None:
        print("For money, give --hourly-rate or set `savings.hourly_rate`.")
    for warning in all_warnings({task.name: task.assessment for task in found.tasks}):
        print(f"warning: {printable(warning)}")
    print("\nTo keep a task, put its line under `tasks`:")
    for task in found.tasks:
        print(printable(f"  {json.dumps(task.name, ensure_ascii=False)}: {json.dumps(task.rule, ensure_ascii=False)}"))
