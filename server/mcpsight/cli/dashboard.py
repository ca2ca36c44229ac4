"""Serves the local dashboard, to this machine only."""

import signal
import threading
import webbrowser
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlencode

import click
import uvicorn

from mcpsight.cli.listen import listen, listening_socket
from mcpsight.cli.options import Problem, load_settings
from mcpsight.cli.reading import tidy_on_term
from mcpsight.views.web.app import application
from mcpsight.views.web.rendering import compile_templates
from mcpsight.views.web.source import Source

_USUAL_PORT = 8501


def open_dashboard(home: Path, port: int | None, view: Mapping[str, str], browser: bool) -> None:
    source = Source(load_settings({"home": str(home)}))
    try:
        listener = listen("--port", f"127.0.0.1:{port or _USUAL_PORT}")
    except Problem:
        if port:
            raise
        listener = listening_socket("127.0.0.1", 0)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/" + (f"?{urlencode(view)}" if view else "")
    config = uvicorn.Config(
        application(source),
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,  # Else a header could name another user's connection as the visitor's.
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    with tidy_on_term(), listener, source:
        # uvicorn listens for Ctrl-C only once it runs, and one that came sooner would be lost.
        before = signal.signal(signal.SIGINT, server.handle_exit)
        click.echo(f"The dashboard is at {address}\nCtrl-C ends it.", err=True)
        if browser:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()
        source.in_turn(compile_templates)
        server.run([listener])
        signal.signal(signal.SIGINT, before)
