"""Registers `type: eventlog`. The code that builds a log is imported only when it is needed."""

from tracemill.pipelines.eventlog import desktop_data
from tracemill.pipelines.eventlog.settings import EventLog
from tracemill.pipelines.protocol import PipelineKind, PipelineRunner, fingerprint
from tracemill.store.catalog.publications import State
from tracemill.store.runs.run import Run
from tracemill.store.snapshot import Snapshot


class EventLogRunner(PipelineRunner[EventLog]):
    def run(self, run: Run) -> None:
        from tracemill.pipelines.eventlog.build import build

        run.state = self._build_inputs(run.published) | build(self.settings, run, self.context)

    def check(self, published: Snapshot) -> list[str]:
        from tracemill.pipelines.eventlog.build import check

        return check(self.name, self.settings, self.context, published)

    def outdated(self, published: Snapshot) -> str | None:
        if self.name not in published.publications:
            return None
        built_from, now = published.publications[self.name].state, self._build_inputs(published)
        if built_from.get("settings") != now["settings"]:
            return "its settings changed"
        if built_from.get("model") != now.get("model"):
            return "its model changed"
        changed = [table for table, run in now["inputs"].items() if built_from["inputs"].get(table) != run]
        if changed:
            return f"{', '.join(changed)} changed"
        reads_desktops = desktop_data.reads_desktops(self.settings.inputs(), self.context, published)
        if reads_desktops and desktop_data.STATE_KEY not in built_from:
            return "its last run did not record what came from desktops"
        return None

    def _build_inputs(self, published: Snapshot) -> State:
        """Returns what a build depends on: hashes of its settings and model, and the run that changed each input."""
        log = self.settings
        changed_by = {".".join(name).lower(): pin.changed_by for name, pin in published.pins.items()}
        spellings = [entry.time_spelling(log.views, self.context) for entry in log.events]
        calendars = [self.context.calendars[name] for name in log.calendars().values()]
        return {
            "settings": fingerprint(log, spellings, *calendars, *[self.context.timezone] * bool(calendars)),
            "inputs": {name: changed_by.get(name) for name in sorted(".".join(i).lower() for i in log.inputs())},
        } | ({"model": log.model.file_hash(self.context.folder)} if log.model else {})


KIND = PipelineKind(settings=EventLog, runner=EventLogRunner)
