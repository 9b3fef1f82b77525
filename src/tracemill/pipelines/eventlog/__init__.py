"""Builds an event log, with its cases, variants and process map, from published tables."""
