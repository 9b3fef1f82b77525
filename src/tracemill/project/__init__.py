"""A folder with a `tracemill.yaml`: its settings, the order of its pipelines, and the Python API over them."""
