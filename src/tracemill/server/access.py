"""Identifies the caller, and checks their role against the route. `analysis.visibility` decides what they see."""

import hashlib
import hmac
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from tracemill.analysis.visibility import Visibility
from tracemill.errors import suggestion
from tracemill.pipelines.protocol import Pipeline
from tracemill.project import lineage
from tracemill.project.project import Project
from tracemill.server.room import Room
from tracemill.store import sql_sandbox
from tracemill.store.records.accounts import Account, Role
from tracemill.store.snapshot import Snapshot

CSRF_HEADER = "X-CSRF-Token"

_bearer = HTTPBearer(auto_error=False, description="From /oauth/token, or from a room's session route.")


@dataclass(frozen=True)
class RequestContext:
    """The caller and room of one request. It sees one version of the settings, and one instant of what is published."""

    room: Room
    project: Project
    account: Account
    token: str

    @property
    def is_admin(self) -> bool:
        return self.account.role == "admin"

    @property
    def is_analyst(self) -> bool:
        """Whether the account may edit event logs, their definitions and dashboards, as admins may too."""
        return self.account.role in ("admin", "analyst")

    def may_run(self, name: str) -> bool:
        """Returns whether the account may start and cancel runs of a pipeline."""
        pipeline = self.project.settings.pipelines.get(name)
        is_log = pipeline is not None and pipeline.type == "eventlog"
        return self.is_admin or (self.is_analyst and is_log and name not in self.visibility.hidden)

    @cached_property
    def visibility(self) -> Visibility:
        project = self.project
        ever_personal = partial(lineage.quoting, project.store.catalog)
        return Visibility(
            account=self.account, settings=project.settings, store=project.store, ever_personal=ever_personal
        )

    @property
    def published(self) -> Snapshot:
        """All that is published, hidden or not. Call `visibility.authorize` before showing any of its rows."""
        return self.visibility.published

    def pipeline(self, name: str, kind: str | None = None) -> Pipeline:
        """Returns the settings of the pipeline that an address names, or answers 404."""
        pipelines = self.project.settings.pipelines
        known = {key: pipeline for key, pipeline in pipelines.items() if kind in (None, pipeline.type)}
        if name not in known:
            hint = f" {suggestion(name, known)}" if self.account.kind != "client" else ""
            raise HTTPException(404, f"There is no {kind + ' ' if kind else ''}pipeline {name!r}.{hint}")
        return known[name]

    def query_limits(self, rows: int) -> sql_sandbox.Limits:
        """Returns the limits on SQL that the caller wrote."""
        server = self.project.settings.server
        return sql_sandbox.Limits(time=server.query_time, memory_bytes=server.query_memory, rows=rows)


def cookie_name(room: str) -> str:
    return f"tracemill-{hashlib.sha256(room.encode()).hexdigest()[:12]}"


def csrf_token(token: str) -> str:
    return hmac.digest(token.encode(), b"csrf", "sha256").hex()


def allowed(*roles: Role, in_batches: bool = False) -> Callable[..., Awaitable[RequestContext]]:
    """Returns a dependency that admits only callers with one of the roles.

    With `in_batches`, a busy server lets a request wait briefly, to look its token up together with others.
    """

    async def context(
        request: Request, room: str, given: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
    ) -> RequestContext:
        found: Room | None = request.app.state.rooms.get(room)
        token = given.credentials if given else request.cookies.get(cookie_name(room), "")
        # A caller who is not signed in must not learn which rooms exist.
        if found is None or (known := await _identified(found, token, in_batches)) is None:
            challenge = 'Bearer realm="tracemill"' + (', error="invalid_token"' if given else "")
            raise HTTPException(401, "Sign in, or send a valid token for this room.", {"WWW-Authenticate": challenge})
        account = known.account
        if account.role not in roles:
            reason = f"These credentials have the role {account.role}, not {' or '.join(roles)}."
            raise HTTPException(403, reason, {"WWW-Authenticate": 'Bearer error="insufficient_scope"'})
        proof = request.headers.get(CSRF_HEADER, "").encode()
        if not (given or request.method == "GET" or hmac.compare_digest(proof, csrf_token(token).encode())):
            raise HTTPException(403, f"With a cookie, this needs the header {CSRF_HEADER}. Reload the page.")
        return known

    return context


async def _identified(room: Room, token: str, in_batches: bool) -> RequestContext | None:
    project, account = await (room.intake.bearer(token) if in_batches else _bearer_of(room, token))
    sso = project.settings.sso
    # A provider's sessions end when the settings no longer name it.
    if account is None or account.issuer not in (None, sso and sso.issuer):
        return None
    return RequestContext(room, project, account, token)


async def _bearer_of(room: Room, token: str) -> tuple[Project, Account | None]:
    def look_up() -> tuple[Project, Account | None]:
        return (project := room.project), project.accounts.bearer(token)

    # A local catalog never blocks a reader, and reading it costs less than a thread switch. A network can stall.
    return await run_in_threadpool(look_up) if room.is_shared else look_up()


async def _analyst(
    request: Request, context: Annotated[RequestContext, Depends(allowed("admin", "analyst"))]
) -> RequestContext:
    # The error of an edit would quote the file's mistake, which may be in a source's settings.
    if context.room.problem and not context.is_admin and request.method != "GET":
        raise HTTPException(409, "tracemill.yaml has a mistake, which an admin must correct first.")
    return context


async def _query_slot(request: Request) -> AsyncIterator[None]:
    async with request.app.state.queries:
        yield


QUERY_SLOT = Depends(_query_slot, scope="function")
"""Limits how many routes scan tables at once. They wait without a thread, so uploads and agents always find one."""

Admin = Annotated[RequestContext, Depends(allowed("admin"))]
Analyst = Annotated[RequestContext, Depends(_analyst)]
Person = Annotated[RequestContext, Depends(allowed("admin", "analyst", "viewer"))]
Agent = Annotated[RequestContext, Depends(allowed("agent"))]
Uploader = Annotated[RequestContext, Depends(allowed("uploader", in_batches=True))]
Monitor = Annotated[RequestContext, Depends(allowed("monitor", "admin"))]
