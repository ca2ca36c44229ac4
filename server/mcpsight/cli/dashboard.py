"""Serves the local dashboard, to whoever on this machine has the address that it prints."""

import html
import secrets
import signal
import tempfile
import threading
import webbrowser
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode

import click
import uvicorn

from mcpsight.cli.listen import listen, listening_socket
from mcpsight.cli.options import Problem, load_settings
from mcpsight.cli.reading import tidy_on_term
from mcpsight.views.web.access import TOKEN
from mcpsight.views.web.app import application
from mcpsight.views.web.background import Background
from mcpsight.views.web.rendering import compile_templates
from mcpsight.views.web.source import RecordingsSource

_USUAL_PORT = 8501


def open_dashboard(home: Path, port: int | None, view: Mapping[str, str | Sequence[str]], browser: bool) -> None:
    settings = load_settings({"home": str(home)})
    source, background = RecordingsSource(settings), Background(settings)
    try:
        listener = listen("--port", f"127.0.0.1:{port or _USUAL_PORT}")
    except Problem:
        if port:
            raise
        listener = listening_socket("127.0.0.1", 0)
    token = secrets.token_hex(16)
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/?{urlencode({**view, TOKEN: token}, doseq=True)}"
    config = uvicorn.Config(
        application(source, background, token),
        log_level="error",
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=2,
    )
    server = uvicorn.Server(config)
    with tidy_on_term(), listener, background, source, ExitStack() as stack:
        # uvicorn listens for Ctrl-C only once it runs, and one that came sooner would be lost.
        before = signal.signal(signal.SIGINT, server.handle_exit)
        click.echo(f"The dashboard is at {address}\nOnly this address opens it. Ctrl-C ends it.", err=True)
        if browser:
            with suppress(OSError):  # The printed address still works.
                page = stack.enter_context(_redirect_page(address))
                threading.Thread(target=webbrowser.open, args=[page.as_uri()], daemon=True).start()
        source.submit(compile_templates)
        server.run([listener])
        signal.signal(signal.SIGINT, before)


@contextmanager
def _redirect_page(address: str) -> Iterator[Path]:
    """A private file that leads to `address`.

    Other users can read a browser's command line, which therefore must not hold the token.
    """
    with tempfile.TemporaryDirectory(prefix="mcpsight-", ignore_cleanup_errors=True) as folder:
        page, link = Path(folder, "open.html"), html.escape(address)
        page.write_text(f'<meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Open the dashboard</a>')
        yield page
