import argparse
import importlib
import os
import platform

BENCHMARKS = (
    "startup",
    "extraction",
    "agent",
    "sap",
    "eventlog",
    "eventlog_delta",
    "pages",
    "answers",
    "conformance",
    "model_discovery",
    "delta",
    "workload",
    "gantt",
    "taskmining",
    "open_sessions",
    "working_day",
    "first_load",
    "cluster",
    "discovery",
    "scale",
    "uploads",
    "recorder",
    "longevity",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(BENCHMARKS)}; default: all")
parser.add_argument("--scale", type=float, default=1, help="a share of the full sizes, for a quick look")
arguments = parser.parse_args()

print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}, scale {arguments.scale}")
for name in arguments.names or BENCHMARKS:
    benchmark = importlib.import_module(f"benchmarks.{name}")
    print(f"\n{name}: {benchmark.__doc__}", flush=True)
    benchmark.run(arguments.scale)
