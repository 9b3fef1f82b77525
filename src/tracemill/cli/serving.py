"""Commands that start the server and manage its accounts."""

import json
import secrets
import sys
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracemill.cli.opening import opened
from tracemill.cli.service_log import log_as_a_service
from tracemill.cli.streams import piped_text

if TYPE_CHECKING:
    from tracemill.project.project import Project
    from tracemill.store.records.accounts import Kind

DEFAULT_HOST, DEFAULT_PORT = "127.0.0.1", 8420

commands = typer.Typer()
users = typer.Typer(help="The people who may sign in.", no_args_is_help=True)
clients = typer.Typer(help="The agents, desktops and monitors that may call.", no_args_is_help=True)
commands.add_typer(users, name="users")
commands.add_typer(clients, name="clients")

Port = Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")]
FromStdin = Annotated[bool, typer.Option("--password-stdin", help="Read the password from standard input.")]


class UserRole(StrEnum):
    admin = "admin"
    analyst = "analyst"
    viewer = "viewer"


class ClientRole(StrEnum):
    agent = "agent"
    uploader = "uploader"
    monitor = "monitor"


@commands.command()
def serve(
    folders: Annotated[list[Path] | None, typer.Argument(metavar="[DIR]...", help="Each is a room.")] = None,
    host: str = DEFAULT_HOST,
    port: Port = DEFAULT_PORT,
    tls_cert: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="A PEM certificate.")] = None,
    tls_key: Annotated[Path | None, typer.Option(exists=True, dir_okay=False, help="Its private key.")] = None,
) -> None:
    """Serve the web pages and the API, and run the schedules."""
    from tracemill.server import serving
    from tracemill.web import add_pages

    if tls_key and not tls_cert:
        raise typer.BadParameter("--tls-key needs --tls-cert.")
    log_as_a_service()
    with suppress(KeyboardInterrupt):
        serving.serve(folders or [Path()], host, port, (tls_cert, tls_key) if tls_cert else None, add_pages)


@users.command("add")
def add_user(name: str, role: Annotated[UserRole, typer.Option()], from_stdin: FromStdin = False) -> None:
    """Add a person. On a terminal it asks for a password; elsewhere it makes one and prints it."""
    with opened() as project:
        password, generated = _password(from_stdin)
        project.accounts.add_user(name, role.value, password)
        _audit(project, "user added", f"{name} as {role.value}")
        _warn_if_no_admin(project)
    print(json.dumps({"name": name, "password": password}) if generated else f"Added {name}.")


@users.command("password")
def set_password(name: str, from_stdin: FromStdin = False) -> None:
    """Give a person a new password, and sign them out everywhere."""
    with opened() as project:
        password, generated = _password(from_stdin)
        project.accounts.set_password(name, password)
        _audit(project, "password changed", name)
    print(json.dumps({"name": name, "password": password}) if generated else f"{name} has a new password.")


@users.command("role")
def set_role(name: str, role: UserRole) -> None:
    """Give a person another role. It holds at once."""
    with opened() as project:
        project.accounts.set_role(name, role.value)
        _audit(project, "role changed", f"{name} to {role.value}")
        _warn_if_no_admin(project)
    print(f"{name} has the role {role.value}.")


@users.command("list")
def list_users() -> None:
    """List the people."""
    _list("user")


@users.command("remove")
def remove_user(name: str) -> None:
    """Remove a person. Their sessions end at once."""
    _remove("user", name)


@clients.command("add")
def add_client(name: str, role: Annotated[ClientRole, typer.Option()]) -> None:
    """Add a client, and print its credentials. They cannot be shown again."""
    with opened() as project:
        print(json.dumps(project.accounts.add_client(name, role.value)))
        _audit(project, "client added", f"{name} as {role.value}")


@clients.command("list")
def list_clients() -> None:
    """List the clients."""
    _list("client")


@clients.command("remove")
def remove_client(name: str) -> None:
    """Remove a client. Its tokens stop working at once."""
    _remove("client", name)


def _password(from_stdin: bool) -> tuple[str, bool]:
    """Returns a password, and whether it was generated here."""
    if from_stdin:
        return piped_text(one_line=True), False
    if sys.stdin.isatty():
        return typer.prompt("Password", hide_input=True, confirmation_prompt=True), False
    return secrets.token_urlsafe(15), True


def _list(kind: "Kind") -> None:
    from tracemill.cli.display import print_table

    with opened() as project:
        found = project.accounts.all(kind)
    print_table(["name", "role", "added", "id"], [[a.name, a.role, f"{a.created_at:%Y-%m-%d}", a.id] for a in found])


def _remove(kind: "Kind", name: str) -> None:
    with opened() as project:
        project.accounts.remove(kind, name)
        _audit(project, f"{kind} removed", name)
        if kind == "user":
            _warn_if_no_admin(project)
    print(f"Removed {name}.")


def _audit(project: "Project", action: str, detail: str) -> None:
    from tracemill.store.records import audit

    audit.note_account(project.store.catalog, None, action, detail)


def _warn_if_no_admin(project: "Project") -> None:
    if not project.accounts.has_password_admin():
        print(
            "No admin has a password. Add one with `tracemill users add NAME --role admin`. "
            "Until then, `tracemill serve` on loopback prints a link that signs you in as one.",
            file=sys.stderr,
        )
