"""The HTTP API and the scheduler. Runs, sources and strangers' SQL all get processes of their own."""
