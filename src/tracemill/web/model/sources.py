"""Asks a source for its tables and columns. A worker does it, as a driver may hang or crash."""

from typing import Any

from fastapi.concurrency import run_in_threadpool

from tracemill.errors import SettingsError, SourceUnavailableError, suggestion
from tracemill.server.access import RequestContext
from tracemill.server.routes.runs import by_worker
from tracemill.sources.protocol import TableSummary
from tracemill.sources.settings import AgentSourceSettings
from tracemill.store.records.agent_jobs import Agent


def source_kind(context: RequestContext, source: str) -> str | None:
    """Returns a source's type. Behind an agent, it is None until the agent has logged on and named the source."""
    sources = context.project.settings.sources
    if source not in sources:
        raise SettingsError(f"There is no source {source!r}. {suggestion(source, sources)}")
    if not isinstance(settings := sources[source], AgentSourceSettings):
        return settings.family
    agent = context.project.store.exchange.agents().get(settings.agent)
    return agent.sources.get(source) if agent else None


async def ask(context: RequestContext, source_name: str, command: str, **arguments: Any) -> Any:
    """Runs a worker's command on a source. Unlike a run, it fails at once if the source's agent is offline."""
    if isinstance(settings := context.project.settings.sources[source_name], AgentSourceSettings):
        await online_agent(context, settings.agent)
    return await by_worker(context, command, **arguments)


async def online_agent(context: RequestContext, name: str) -> Agent:
    agent = (await run_in_threadpool(context.project.store.exchange.agents)).get(name)
    if not (agent and agent.online):
        raise SourceUnavailableError(f"The agent {name} is offline. Start it with `tracemill agent run`.")
    return agent


async def search(context: RequestContext, source: str, words: str) -> list[TableSummary]:
    """The tables whose name or description has the words in that order, those named so first."""
    words = words.strip()
    pattern = "*".join(words.replace("[", "[[]").split())
    found = await ask(context, source, "discover", source=source, pattern=pattern if "*" in words else f"*{pattern}*")
    wanted = words.casefold()

    def distance(table: TableSummary) -> tuple[bool, bool, bool, int]:
        name = table.name.casefold()
        # Of SAP's many tables on a subject, the main one has the plainest description.
        return name != wanted, not name.startswith(wanted), wanted not in name, len(table.description) * bool(wanted)

    return sorted((TableSummary(**table) for table in found), key=distance)
