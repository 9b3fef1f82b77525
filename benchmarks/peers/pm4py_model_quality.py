"""Judges tracemill's model of a log and pm4py's own. Prints fitness, precision and gateways of each."""

import json
import sys

import pandas
import pm4py

log_file, model_file, noise = sys.argv[1:]
log = pandas.read_csv(log_file, dtype=str, keep_default_na=False, parse_dates=["time"])
log = pm4py.format_dataframe(log, case_id="case_id", activity_key="activity", timestamp_key="time")
figures = []
for model in (pm4py.read_bpmn(model_file), pm4py.discover_bpmn_inductive(log, noise_threshold=float(noise))):
    net = pm4py.convert_to_petri_net(model)
    fitness = pm4py.fitness_alignments(log, *net)["average_trace_fitness"]
    gateways = sum(isinstance(node, pm4py.BPMN.Gateway) for node in model.get_nodes())
    figures.append([fitness, pm4py.precision_token_based_replay(log, *net), gateways])
print(json.dumps(figures))
