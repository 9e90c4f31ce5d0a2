"""What the stylist's and the raters' servers share: limits, errors, static files and start-up."""

import ipaddress
import socket
from pathlib import Path

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from data_prep.runtime.errors import InputError
from data_prep.runtime.limits import MAX_REQUEST_BYTES

STATIC = Path(__file__).parent / "static"
SAFE_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src 'self' data: blob:; frame-ancestors 'none'"),
    (b"x-content-type-options", b"nosniff"),
]


class Guard:
    """Refuse a body past the limit while it arrives, and keep pages from loading anything foreign."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received = 0

        async def counted_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > MAX_REQUEST_BYTES:
                raise HTTPException(413, f"The request is larger than {MAX_REQUEST_BYTES:,} bytes.")
            return message

        async def safe_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *SAFE_HEADERS]
            await send(message)

        await self.app(scope, counted_receive, safe_send)


def base_app(title: str, description: str = "") -> FastAPI:
    """An app in which every InputError becomes a 422 whose `detail` gives the reason."""
    # FastAPI's own documentation pages load their scripts from a CDN; /openapi.json does not.
    app = FastAPI(title=title, description=description, docs_url=None, redoc_url=None)
    app.add_middleware(Guard)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.exception_handler(InputError)
    def bad_input(request: Request, error: InputError) -> JSONResponse:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(RequestValidationError)
    def bad_request(request: Request, error: RequestValidationError) -> JSONResponse:
        first = error.errors()[0]
        return JSONResponse({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}."}, 422)

    return app


def serve(app: FastAPI, host: str, port: int) -> None:
    """Serve until interrupted. Port 0 takes any free port."""
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except (OSError, OverflowError) as error:
        raise InputError(f"Cannot listen on {host}:{port} ({error}). Choose another with port=...") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address, port = listener.getsockname()[:2]
    shown = f"[{host}]" if ":" in host else host
    if ipaddress.ip_address(
        address
    ).is_loopback:  # or a web site could reach it by pointing its own name here
        app.add_middleware(TrustedHostMiddleware, allowed_hosts=["localhost", "127.0.0.1", shown])
    print(f"Serving on http://{shown}:{port}", flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
