"""Callbacks through which a caller follows the progress of runs."""

from tracemill.store.catalog.run_history import RunRecord


class Observer:
    """Receives the events of runs. Override the methods that you need; `progress` may be called from any thread."""

    def started(self, record: RunRecord) -> None:
        """Called once the run holds its pipeline's lease and is recorded in the history."""

    def step(self, pipeline: str, step: str) -> None:
        """Called when a step of the run protocol, or of the pipeline's own work, begins."""

    def progress(self, pipeline: str, table: str, rows: int, expected: int | None) -> None:
        """Called with the number of `rows` of `table` read so far, and the total `expected` if that is known.

        An extract also calls it before it asks for a table, when `rows` may be 0.
        """

    def warning(self, pipeline: str, message: str) -> None:
        """Called for each warning. Warnings are also stored with the run, unless they may name a person."""

    def skipped(self, pipeline: str, reason: str) -> None:
        """Called when no run of `pipeline` was started, with the reason."""

    def mirrored(self, pipeline: str, rows: int, seconds: float) -> None:
        """Called once the pipeline's target is up to date, with the number of `rows` that were sent or deleted."""

    def finished(self, record: RunRecord) -> None:
        """Called when the run has ended, whether it succeeded, failed or was cancelled."""
