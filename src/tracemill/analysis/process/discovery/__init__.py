"""Discovers a process model from the cases of a log."""

from tracemill.analysis.process.discovery.model import DiscoveredModel, discover

__all__ = ["DiscoveredModel", "discover"]
