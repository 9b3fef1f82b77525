"""A loopback proxy in front of one server, which cuts, delays, damages and repeats requests.

with Chaos(server_port) as chaos:                     # Use chaos.url as the server's address, or as the `proxy`.
    chaos.mishap = at_random(seed=1)
    chaos.mishap = lambda request: cut_reply if "/blocks/" in request.path else deliver

A fault takes a `Request` and gives the `Reply` to pass on, or None to hang up on the client.
"""

import http.client
import random
import select
import socket
import threading
import time
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

HOST = "127.0.0.1"
_HOP_BY_HOP = {"connection", "proxy-connection", "proxy-authorization", "transfer-encoding", "content-length"}


@dataclass(frozen=True)
class Reply:
    status: int
    headers: list
    body: bytes


@dataclass(frozen=True)
class Request:
    port: int
    """The server's."""
    method: str
    path: str
    """With the query."""
    headers: dict
    body: bytes


def _sent(request, body):
    """Announces the whole body, however much of it follows."""
    connection = http.client.HTTPConnection(HOST, request.port, timeout=120)
    connection.request(request.method, request.path, body, {**request.headers, "Content-Length": len(request.body)})
    return closing(connection)


def deliver(request):
    with _sent(request, request.body) as connection:
        reply = connection.getresponse()
        return Reply(reply.status, reply.getheaders(), reply.read())


def drop(request):
    """The server hears nothing of it."""


def cut_request(request):
    """The server gets half of the body."""
    with _sent(request, request.body[: len(request.body) // 2]):
        return


def cut_reply(request):
    """The server acts on it, and the client never learns that."""
    deliver(request)


def repeat(request):
    deliver(request)
    return deliver(request)


def repeat_later(request):
    """The copy arrives behind the client's next requests."""

    def again():
        with suppress(OSError, http.client.HTTPException):
            deliver(request)

    reply = deliver(request)
    timer = threading.Timer(0.2, again)
    timer.daemon = True
    timer.start()
    return reply


def delay(request, seconds=0.2):
    time.sleep(seconds)
    return deliver(request)


def damage(request):
    """One bit of the body is flipped. TLS would notice that, so it is for bodies with a checksum of their own."""
    body = bytearray(request.body)
    body[len(body) // 2] ^= 1
    return deliver(replace(request, body=bytes(body)))


def bad_gateway(request):
    return Reply(502, [], b"Bad Gateway")


FAULTS = (drop, cut_request, cut_reply, repeat, repeat_later, delay, bad_gateway)


def at_random(seed, share=0.3, faults=FAULTS):
    dice = random.Random(seed)
    return lambda request: dice.choice(faults) if dice.random() < share else deliver


class Chaos(ThreadingHTTPServer):
    """Whatever address a request names, it goes to `port` on loopback and nowhere else."""

    request_queue_size = 128

    def __init__(self, port):
        super().__init__((HOST, 0), _Handler)
        self.port = port
        self.url = f"http://{HOST}:{self.server_port}"
        self.mishap = lambda request: deliver
        """Chooses each request's fault. It may also wait, or act, to catch a moment."""
        self.seen = []
        """Each request with its fault. Of a TLS tunnel, only the CONNECT."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # Either end may have been killed, and then the other one is hung up on.
        with suppress(OSError, http.client.HTTPException):
            super().handle()

    def forward(self):
        length = int(self.headers.get("Content-Length", 0))
        request = Request(
            self.server.port,
            self.command,
            urlsplit(self.path)._replace(scheme="", netloc="").geturl(),
            dict(_end_to_end(self.headers.items())),
            self.rfile.read(length),
        )
        if len(request.body) < length:
            raise ConnectionResetError
        fault = self.server.mishap(request)
        self.server.seen.append((request, fault))
        if (reply := fault(request)) is None:
            raise ConnectionResetError
        self.send_response_only(reply.status)
        for name, value in (*_end_to_end(reply.headers), ("Content-Length", len(reply.body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body)

    do_GET = do_PUT = do_POST = do_DELETE = forward

    def do_CONNECT(self):
        self.close_connection = True
        self.server.seen.append((Request(self.server.port, "CONNECT", self.path, dict(self.headers), b""), deliver))
        with socket.create_connection((HOST, self.server.port)) as server:
            self.send_response_only(200)
            self.end_headers()
            other = {self.connection: server, server: self.connection}
            while data := (ready := select.select(other, (), ())[0][0]).recv(1 << 16):
                other[ready].sendall(data)

    def log_message(self, *_):
        pass


def _end_to_end(headers):
    return [(name, value) for name, value in headers if name.lower() not in _HOP_BY_HOP]
