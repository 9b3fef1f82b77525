import json
import sys
from pathlib import Path

import pandas
import pm4py

folder = Path(sys.argv[1])
net, initial, final = pm4py.convert_to_petri_net(pm4py.read_bpmn(str(folder / "model.bpmn")))
pm4py.write_pnml(net, initial, final, str(folder / "model.pnml"))
names = {"case_id": "case:concept:name", "activity": "concept:name", "time": "time:timestamp"}
log = pm4py.convert_to_event_log(pandas.read_parquet(folder / "log.parquet").rename(columns=names))
alignments = pm4py.conformance_diagnostics_alignments(log, net, initial, final)
# A deviation costs 10,000 there, and a silent step 1.
costs = {case.attributes["concept:name"]: one["cost"] // 10_000 for case, one in zip(log, alignments, strict=True)}
print(json.dumps(costs))
