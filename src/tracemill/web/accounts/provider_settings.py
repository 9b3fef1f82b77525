"""The form that sets up single sign-on, and saves it to the settings file."""

import json
from contextlib import nullcontext
from typing import Any, Literal

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import Field

from tracemill.errors import EditConflictError, SettingsError
from tracemill.project.settings_file.reading import parse_settings
from tracemill.project.sso import SingleSignOn, UserRole
from tracemill.server.access import Admin, RequestContext
from tracemill.server.bodies import Body
from tracemill.settings import short_hash
from tracemill.web.accounts.provider_sign_in import provider, redirect_uri
from tracemill.web.accounts.users import note_change
from tracemill.web.rendering import page

router = APIRouter(prefix="/accounts/sso")


class Edit(Body):
    revision: str
    """That of the section `sso` as the page showed it."""


class ProviderForm(Edit):
    issuer: str = Field(max_length=1000)
    client_id: str = Field(max_length=1000)
    secret: str = Field("", max_length=5000)
    """Empty to keep the one that is saved."""
    label: str = ""
    roles: dict[UserRole, str] = {}
    """A group on each line, since a directory's group names hold commas and blanks."""
    default_role: Literal["", "viewer", "analyst"] = ""
    groups_claim: str = ""
    scopes: str = ""
    public_url: str = ""

    def settings(self) -> SingleSignOn:
        """Returns what the form says, without the secret."""
        texts = self.model_dump(exclude={"revision", "secret", "roles", "scopes"})
        groups = {role: [*filter(None, map(str.strip, lines.splitlines()))] for role, lines in self.roles.items()}
        given = {key: text.strip() for key, text in texts.items()}
        given |= {"roles": groups, "scopes": self.scopes.replace(",", " ").split()}
        filled = {key: value for key, value in given.items() if value}
        return parse_settings(json.dumps(filled, ensure_ascii=False), SingleSignOn, "the form")


@router.get("")
def provider_page(request: Request, context: Admin) -> Response:
    sso = context.project.settings.sso
    return page(
        request,
        context,
        "accounts/sso.html",
        sso=sso,
        revision=_revision(sso),
        redirect_uri=redirect_uri(request, context.room.name, sso),
    )


@router.put("", status_code=204)
async def save(request: Request, context: Admin, form: ProviderForm) -> None:
    before, after, secret = context.project.settings.sso, form.settings(), form.secret.strip()
    if not (before and before.issuer == after.issuer):
        if before and before.has_secret and not secret:
            raise SettingsError("The saved secret belongs to the old provider. Enter the new provider's client secret.")
        await provider(request, context.room.name, after).begin()
    await run_in_threadpool(_save, context, form, after, secret)


@router.delete("", status_code=204)
def turn_off(context: Admin, form: Edit) -> None:
    _save(context, form, None, "")


def _save(context: RequestContext, form: Edit, sso: SingleSignOn | None, secret: str) -> None:
    accounts, before = context.project.accounts, context.project.settings.sso
    if context.account.issuer and not accounts.has_password_admin():
        raise SettingsError("A mistake here would lock every admin out. Add an admin with a password first.")
    wanted = sso.model_dump(mode="json", exclude_defaults=True) if sso else None

    with context.room.storing(secret) if secret else nullcontext() as secret_id:

        def change(document: dict[str, Any]) -> None:
            written = document.get("sso") or {}
            if _revision(SingleSignOn.model_validate(written) if written else None) != form.revision:
                raise EditConflictError("Someone else has changed single sign-on. Reload, and make your change again.")
            if wanted is None:
                document.pop("sso", None)
            elif secret_id:
                document["sso"] = wanted | {"stored_secret": secret_id}
            else:
                # The issuer stays as it was typed, since any change to it would need the secret again.
                kept = ("issuer", "client_secret", "stored_secret") if before and before.has_secret else ()
                document["sso"] = wanted | {key: written[key] for key in kept if key in written}

        context.room.edit(change, None, context.account.name)
    if _who_gets_in(before) != _who_gets_in(sso):
        accounts.end_provider_sessions(sparing=context.account)
    note_change(context, "sso changed", json.dumps(wanted, ensure_ascii=False) if wanted else "turned off")


def _who_gets_in(sso: SingleSignOn | None) -> object:
    return sso and (sso.issuer, sso.roles, sso.default_role, sso.groups_claim)


def _revision(sso: SingleSignOn | None) -> str:
    return short_hash(sso and sso.model_dump(exclude={"client_secret"}))
