"""Where published tables go when they leave tracemill."""

from tracemill.targets.csv import write_csv
from tracemill.targets.exports import export_log, export_table

__all__ = ["export_log", "export_table", "write_csv"]
