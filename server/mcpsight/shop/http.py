"""Serves the shop over Streamable HTTP."""

import logging
import socket
from collections.abc import Iterable

import uvicorn
from mcp.server import MCPServer
from mcp.server.transport_security import TransportSecuritySettings
from starlette.responses import PlainTextResponse

import mcpsight

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


def log_as_json() -> None:
    """One object a line on stderr, with the running call's ids. Call it first, or the SDK sets up its own format."""
    handler = logging.StreamHandler()
    handler.setFormatter(mcpsight.JsonFormatter("%(levelname)s %(name)s %(message)s", timestamp=True))
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    logging.captureWarnings(True)


def serve(shop: MCPServer, listener: socket.socket, allowed_hosts: Iterable[str]) -> None:
    # By itself the SDK checks Host and Origin only when bound to loopback, which in a container it is not.
    hosts = [form for host in (*_LOOPBACK, *allowed_hosts) for form in (host, f"{host}:*")]
    origins = [f"{scheme}://{host}" for scheme in ("http", "https") for host in hosts]
    security = TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=origins)
    app = shop.streamable_http_app(transport_security=security)
    app.add_route("/healthz", lambda _: PlainTextResponse("ok"))
    uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False, timeout_graceful_shutdown=3)).run([listener])
