"""Lists the workflows of a published workload."""

from tracemill import duck
from tracemill.analysis.batch.published import Batch


def workflow_names(batch: Batch) -> list[str]:
    """Returns the names of the top-level workflows, which are those that can have a deadline."""
    query = "select distinct workflow from con where depth = 0 and workflow is not null order by all"
    return [row["workflow"] for row in duck.rows(batch.db, query)]
