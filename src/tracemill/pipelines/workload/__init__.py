"""A scheduler's history, live state and plans, with forecasts, critical paths and deadlines."""
