import json
import sys
from collections import defaultdict
from pathlib import Path

import pyarrow.parquet as pq
from r4pm import bindings, petri_net

folder, cases = Path(sys.argv[1]), defaultdict(list)
net = petri_net.import_pnml(str(folder / "model.pnml"))
for event in pq.read_table(folder / "log.parquet", columns=["case_id", "activity"]).to_pylist():
    cases[event["case_id"]].append(event["activity"])
options = {"cost_fn": {"log_move_cost": 1, "model_move_cost": 1, "silent_move_cost": 0, "sync_move_cost": 0}}
print(json.dumps({case: bindings.align_trace(net, steps, options)["cost"] for case, steps in cases.items()}))
