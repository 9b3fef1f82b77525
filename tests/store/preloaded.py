"""Imports and builds what the runs need, once for all the child processes of `faults`."""

import sqlalchemy.dialects.sqlite  # noqa: F401

import tracemill.pipelines.eventlog.build
import tracemill.pipelines.extract.loading
import tracemill.sources.sql.sqlite  # noqa: F401
from tracemill.project.settings import ProjectSettings

ProjectSettings.model_validate(
    {
        "sources": {"erp": {"type": "sql", "url": "sqlite:///source.db"}},
        "pipelines": {"raw": {"type": "extract", "source": "erp", "tables": {"orders": {}}}},
    }
)
