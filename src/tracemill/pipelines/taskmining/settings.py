"""The settings of `type: taskmining`."""

from datetime import timedelta
from typing import Literal, Self

from pydantic import Field, ValidationError, model_validator

from tracemill.errors import SettingsError
from tracemill.pipelines.protocol import Pipeline, PipelineContext, fingerprint
from tracemill.pipelines.taskmining.columns import CONTENT
from tracemill.pipelines.taskmining.privacy_rules.settings import IntakeRules, Privacy, RawColumn
from tracemill.pipelines.taskmining.rules.settings import Rules
from tracemill.settings import DateOrder, Duration, SettingPathError, Settings, Zone


class Savings(Settings):
    """What turns a task's recorded time into hours, people and money a year. No table depends on it."""

    hourly_rate: float | None = Field(default=None, ge=0, le=1e9)
    currency: str = Field(default="", max_length=10)
    days_per_year: int = Field(default=250, ge=1, le=366)
    hours_per_fte: int = Field(default=1800, ge=1, le=8784)


class TaskMining(Rules, Pipeline):
    takes_uploads = True
    irreplaceable = True  # Desktops send each event once.

    type: Literal["taskmining"]
    source: str | None = None
    origin: str = Field("**/*", alias="from")
    columns: dict[RawColumn, str] = {}
    defaults: dict[RawColumn, str] = {}
    timezone: Zone | None = None
    date_order: DateOrder | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    header_line: int | None = Field(None, ge=1)
    sheet: str | None = None

    session_gap: Duration = timedelta(minutes=30)
    session_timeout: Duration = timedelta(hours=12)
    batch_rows: int = Field(10_000_000, ge=1)
    privacy: Privacy = Field(default_factory=Privacy)
    savings: Savings = Field(default_factory=Savings)

    @model_validator(mode="after")
    def _rules_see_their_columns(self) -> Self:
        if "origin" in self.model_fields_set and self.source is None:
            raise SettingPathError(("from",), "it needs a `source` of files")
        for place, columns in self.columns_tested():
            if not self.privacy.keep_text and (dropped := set(columns).intersection(CONTENT)):
                raise SettingPathError(
                    place, f"{min(dropped)} is not stored. Set `privacy: {{keep_text: true}}` to test it"
                )
        return self

    def assuming(self, **assumptions: object) -> Self:
        """Returns these settings with other values under `savings`. One that is None stays as it is."""
        given = {name: value for name, value in assumptions.items() if value is not None}
        try:
            return self.model_copy(update={"savings": Savings.model_validate(self.savings.model_dump() | given)})
        except ValidationError as invalid:
            first = invalid.errors()[0]
            raise SettingsError(f"{first['loc'][0]} cannot be {first['input']!r}. {first['msg']}.") from None

    def source_name(self) -> str | None:
        return self.source

    def validate_source(self, has_files: bool) -> None:
        if not has_files:
            raise SettingPathError(("source",), "desktop events come from files or uploads, not from a database")

    def validate_agent_source(self) -> None:
        raise SettingPathError(("source",), "an agent would upload desktop events unmasked. Use `tracemill send` there")

    def time_spelling(self, table: str, context: PipelineContext) -> tuple[str, DateOrder | None]:
        zone, date_order = super().time_spelling(table, context)
        return self.timezone or zone, self.date_order or date_order

    def intake_rules(self, context: PipelineContext) -> IntakeRules:
        zone, date_order = self.time_spelling("", context)
        viewing = {name: Privacy.model_fields[name].default for name in ("min_group", "per_person")}
        own = {"timezone": zone, "date_order": date_order, "privacy": self.privacy.model_copy(update=viewing)}
        return IntakeRules.model_validate({name: getattr(self, name) for name in IntakeRules.model_fields} | own)

    def rules_fingerprint(self, context: PipelineContext) -> str:
        rules = self.model_dump(mode="json", include={*Rules.model_fields, "session_gap"}, exclude_defaults=True)
        return fingerprint(rules, context.timezone)

    def audited_privacy(self) -> dict[str, str]:
        return self.privacy.for_audit()
