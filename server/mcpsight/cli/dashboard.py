"""Serves the local dashboard, to this machine only."""

import socket
import threading
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import click
import streamlit
import uvicorn
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from streamlit.web.bootstrap import load_config_options

from mcpsight.cli.listen import listen
from mcpsight.cli.options import Problem
from mcpsight.loopback import names_loopback
from mcpsight.views.web.app import show
from mcpsight.views.web.source import Source

_USUAL_PORT = 8501
# These beat the user's own Streamlit settings.
_OPTIONS = {
    "browser.gatherUsageStats": False,
    "server.headless": True,
    "server.baseUrlPath": "",
    "server.fileWatcherType": "none",
    "client.toolbarMode": "minimal",
    "client.showErrorLinks": False,
    "logger.level": "error",
    "theme.light.primaryColor": "#3b7ddd",
    "theme.dark.primaryColor": "#3b7ddd",
}


def open_dashboard(home: Path, port: int | None, view: Mapping[str, str], browser: bool) -> None:
    try:
        listener = listen("--port", f"127.0.0.1:{port or _USUAL_PORT}")
    except Problem:
        if port:
            raise
        listener = socket.create_server(("127.0.0.1", 0))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/" + (f"?{urlencode(view)}" if view else "")
    source = Source(home)

    def page() -> None:
        show(source)

    app = streamlit.App(page)
    load_config_options(_OPTIONS)
    click.echo(f"The dashboard is at {address}\nCtrl-C ends it.", err=True)
    if browser:
        threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
    config = uvicorn.Config(_only_from_here(app), log_level="error", timeout_graceful_shutdown=2)
    with listener, source, suppress(KeyboardInterrupt):
        uvicorn.Server(config).run([listener])


def _only_from_here(app: ASGIApp) -> ASGIApp:
    """Any web page can reach loopback, under its own name too. Streamlit checks just its WebSocket."""

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            if not names_loopback(host) or headers.get("origin", f"http://{host}") != f"http://{host}":
                await PlainTextResponse("Open the dashboard as localhost or 127.0.0.1.", 403)(scope, receive, send)
                return
        await app(scope, receive, send)

    return guarded
