"""A folder of files as a source. A module for each format reads cells; `declared` gives them their types."""

from tracemill.sources.files.declared import parse_type
from tracemill.sources.files.folder import Folder

__all__ = ["Folder", "parse_type"]
