"""The page of a room's users, and the page on which each changes their own password."""

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import Field

from tracemill.errors import SettingsError
from tracemill.project.sso import UserRole
from tracemill.server.access import Admin, Person, RequestContext
from tracemill.server.bodies import Body
from tracemill.server.signin import begin_session, checked_password
from tracemill.store.records import audit
from tracemill.store.records.accounts import SHORTEST_PASSWORD
from tracemill.web.rendering import page

router = APIRouter()


class NewRole(Body):
    role: UserRole


class NewPassword(Body):
    password: str = Field(max_length=1000)


class NewUser(NewRole, NewPassword):
    name: str = Field(max_length=200)


class OwnPassword(NewPassword):
    current: str = Field(max_length=1000)
    repeated: str = Field(max_length=1000)


def note_change(context: RequestContext, action: str, detail: str) -> None:
    audit.note_account(context.project.store.catalog, context.account.name, action, detail)


@router.get("/accounts")
def users(request: Request, context: Admin) -> Response:
    accounts = context.project.accounts
    return page(
        request,
        context,
        "accounts/users.html",
        users=accounts.all("user"),
        has_admin=accounts.has_password_admin(),
        shortest=SHORTEST_PASSWORD,
    )


@router.post("/accounts/users", status_code=204)
def add_user(context: Admin, new: NewUser) -> None:
    user = context.project.accounts.add_user(new.name.strip(), new.role, new.password)
    note_change(context, "user added", f"{user.name} as {user.role}")


@router.put("/accounts/users/{name}/role", status_code=204)
def set_role(context: Admin, name: str, new: NewRole) -> None:
    context.project.accounts.set_role(name, new.role, keep_an_admin=True)
    note_change(context, "role changed", f"{name} to {new.role}")


@router.put("/accounts/users/{name}/password", status_code=204)
def set_password(context: Admin, name: str, new: NewPassword) -> None:
    context.project.accounts.set_password(name, new.password)
    note_change(context, "password changed", name)


@router.delete("/accounts/users/{name}", status_code=204)
def remove_user(context: Admin, name: str) -> None:
    context.project.accounts.remove("user", name, keep_an_admin=True)
    note_change(context, "user removed", name)


@router.get("/account")
def own_account(request: Request, context: Person, changed: bool = False) -> Response:
    return page(request, context, "accounts/own.html", changed=changed, shortest=SHORTEST_PASSWORD)


@router.put("/account/password", status_code=204)
def change_own_password(request: Request, response: Response, context: Person, form: OwnPassword) -> None:
    """Ends all of the user's sessions, and begins a new one in this browser."""
    account = context.account
    if account.kind != "user" or account.issuer:
        raise SettingsError("You did not sign in with a password, so there is none to change.")
    if form.password != form.repeated:
        raise SettingsError("The two new passwords differ. Type them again.")
    try:
        checked_password(request, context.room.name, account.name, form.current)
    except HTTPException as error:
        # A page takes 401 to mean that its session has ended.
        raise SettingsError("The current password is wrong.") if error.status_code == 401 else error from None
    context.project.accounts.set_password(account.name, form.password)
    note_change(context, "password changed", account.name)
    begin_session(context.room, account, request, response)
