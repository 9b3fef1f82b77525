"""uvicorn with one route, which reads the body and forgets it."""

import socket

import uvicorn


async def app(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 202, "headers": [(b"content-length", b"0")]})
    await send({"type": "http.response.body"})


listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
print(f"Serving at http://127.0.0.1:{listener.getsockname()[1]}/", flush=True)
uvicorn.Server(uvicorn.Config(app, lifespan="off", log_level="warning")).run([listener])
