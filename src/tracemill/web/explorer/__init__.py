"""The process explorer: an event log's map, variants, times, attributes and cases, under one set of filters."""

from tracemill.web.explorer.views import router

__all__ = ["router"]
