"""A source behind an agent, as a run sees it."""

from tracemill.sources.remote.source import open_remote

__all__ = ["open_remote"]
