import json
import sys

import pm4py
import polars

names = {"case_id": "case:concept:name", "activity": "concept:name", "time": "time:timestamp"}
log = polars.read_parquet(sys.argv[1]).rename(names).sort(names["case_id"], names["time"]).lazy()
edges, _, _ = pm4py.discover_dfg(log)
pm4py.discover_performance_dfg(log)
pm4py.get_all_case_durations(log)
variants = pm4py.get_variants(log)
print(json.dumps([len(variants), len(edges), sum(edges.values())]))
