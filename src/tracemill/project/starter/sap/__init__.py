"""Ready models of SAP's processes, written out as ordinary settings."""

from tracemill.project.starter.sap.model import model_settings

__all__ = ["model_settings"]
