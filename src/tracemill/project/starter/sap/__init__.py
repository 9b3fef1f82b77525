"""Ready models of SAP's processes, written out as ordinary settings."""

from tracemill.project.starter.sap.model import model_settings
from tracemill.project.starter.sap.reference_models import REFERENCE_MODELS, with_reference_model

__all__ = ["REFERENCE_MODELS", "model_settings", "with_reference_model"]
