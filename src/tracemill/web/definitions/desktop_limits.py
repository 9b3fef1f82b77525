"""Limits the definitions of someone who is shown a log without its desktop data.

A build also works their definitions out on that data. They see whether it failed, how long it took and what it left
out, so SQL of their own, or a guessed activity, could ask the data any question.
"""

from tracemill.analysis.process.published import PublishedLog
from tracemill.errors import SettingsError
from tracemill.pipelines.eventlog.desktop_data import activity_patterns
from tracemill.pipelines.eventlog.kpis.settings import KpiSettings
from tracemill.web.definitions.forms import DefinitionForm


def check_desktop_limits(form: DefinitionForm, log: PublishedLog, saved: KpiSettings, draft: KpiSettings) -> None:
    """Raises SettingsError if the form, which turns `saved` into `draft`, brings new SQL or an unknown activity."""
    if not log.without_desktops:
        return
    if {sql.strip() for sql in form.typed_sql()} - {"", *map(str.strip, saved.expressions())}:
        raise SettingsError(
            f"Only an admin may write SQL for {log.name}, since it would run on desktop data. Choose from the menus."
        )
    if new := _activity_words(draft) - _activity_words(saved):
        shown = {value for name in ("activity", "origin") for value in log.values(log.column(name, "events"))}
        if unknown := sorted(new - shown):
            raise SettingsError(f"{unknown[0]!r} is no activity or origin of {log.name} that you can see. Choose one.")


def _activity_words(settings: KpiSettings) -> set[str]:
    return {name for names in settings.named_activities().values() for name in names} | activity_patterns(settings)
