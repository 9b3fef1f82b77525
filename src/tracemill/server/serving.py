"""The server's process: its socket, its rooms and their background work."""

import gc
import ipaddress
import logging
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import quote

import uvicorn
from fastapi import FastAPI

from tracemill.errors import SettingsError, TracemillError
from tracemill.secrets import redact
from tracemill.server.app import create_app
from tracemill.server.maintenance import look_after, serve_dashboards
from tracemill.server.room import Room
from tracemill.server.scheduler import Scheduler
from tracemill.server.signin import one_time_link
from tracemill.store.catalog.database import now
from tracemill.system.processes import SPARES

log = logging.getLogger(__name__)


def serve(
    folders: Sequence[Path],
    host: str,
    port: int,
    tls: tuple[Path, Path | None] | None,
    add_pages: Callable[[FastAPI], None],
) -> None:
    """Serves until Ctrl-C or SIGTERM. `tls` is a certificate file, and a key file unless the first holds the key."""
    with ExitStack() as stack:
        stack.enter_context(SPARES.enabled())
        rooms = [stack.enter_context(closing(Room(folder))) for folder in folders]
        for room in rooms:
            if others := [other for other in rooms if other.name == room.name and other is not room]:
                raise SettingsError(f"{room.file} and {others[0].file} both name the room {room.name!r}. Rename one.")
        app = create_app(rooms, lambda: server.should_exit)
        add_pages(app)
        server: uvicorn.Server = uvicorn.Server(_configured(app, tls))
        listener = stack.enter_context(_listen(host, port))
        _announce(rooms, listener, secure=tls is not None)
        for room in rooms:
            stack.enter_context(_every(0.5, room, Scheduler(room).tick))
            stack.enter_context(_every(10, room, partial(look_after, room, now())))
            # A slow tile must not hold up the other alerts.
            stack.enter_context(_every(10, room, partial(serve_dashboards, room)))
        gc.freeze()  # Open uploads cause many full collections, which need not go through all that was imported.
        server.run([listener])


def _configured(app: FastAPI, tls: tuple[Path, Path | None] | None) -> uvicorn.Config:
    certificate, key = tls or (None, None)
    config = uvicorn.Config(
        app,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        log_config=None,
        # An address can hold a sign-in link, or a case's id.
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=5,
    )
    try:
        config.load()
    except OSError as error:
        raise SettingsError(f"The certificate and its key cannot be used: {error}. Give both as PEM files.") from None
    return config


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except OSError as error:
        raise SettingsError(f"Cannot use {host}:{port}: {error.strerror}. Try another --host or --port.") from None
    # Connections inherit it. Without it, each small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _announce(rooms: list[Room], listener: socket.socket, *, secure: bool) -> None:
    host, port = listener.getsockname()[:2]
    local = ipaddress.ip_address(host).is_loopback
    address = f"{'https' if secure else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
    if not (local or secure):
        log.warning("Passwords and data cross the network unencrypted. Use --tls-cert, or a proxy that adds TLS.")
    for room in rooms:
        print(f"Serving {room.name} at {address}/rooms/{quote(room.name)}/", flush=True)
        if room.project.accounts.has_password_admin():
            continue
        if local:
            print(f"  Sign in with this link, which works once: {address}{one_time_link(room)}", flush=True)
        else:
            print("  No admin has a password yet. Run `tracemill users add NAME --role admin`.", flush=True)


@contextmanager
def _every(seconds: float, room: Room, work: Callable[[], None]) -> Iterator[None]:
    stopped = threading.Event()

    def repeat() -> None:
        last_error = None
        while not stopped.is_set():
            try:
                work()
                last_error = None
            except Exception as error:
                if last_error != (last_error := redact(str(error))):
                    log.warning("%s: %s", room.name, last_error, exc_info=not isinstance(error, TracemillError))
            stopped.wait(seconds)

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(30)
