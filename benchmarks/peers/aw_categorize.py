"""Prints the seconds that labelling alone takes, without reading or building events, and how many got a label."""

import json
import sys
import time

import pyarrow.parquet
from aw_core import Event
from aw_transform import Rule, categorize

file, count, *patterns = sys.argv[1:]
rows = next(pyarrow.parquet.ParquetFile(file).iter_batches(int(count))).to_pylist()
events = [
    Event(timestamp=row["TimestampUTC"], duration=3, data={"app": row["ProcessName"], "title": row["ActiveWindow"]})
    for row in rows
]
rules = [([pattern], Rule({"regex": pattern, "ignore_case": True, "select_keys": ["title"]})) for pattern in patterns]
started = time.perf_counter()
labeled = categorize(events, rules)
seconds = time.perf_counter() - started
print(json.dumps([seconds, sum(event.data["$category"] != ["Uncategorized"] for event in labeled)]))
