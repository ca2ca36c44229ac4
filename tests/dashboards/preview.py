"""Draws dashboards from a real Loki and Prometheus, with Grafana's front-end libraries in place of its server."""

import hashlib
import json
import mimetypes
import os
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import requests

from browser import chromium
from programs import ROOT
from stack.local import http

APP = ROOT / "scripts/preview-app"
MODULES = ROOT / ".tools/preview/node_modules"
SCREEN = {"width": 1440, "height": 900}


def bundle():
    """The folder of the bundled app, which is built again when its source changes."""
    if not MODULES.is_dir():
        pytest.skip("Grafana's libraries are not installed; .ci/preview-tools installs them")
    source = b"".join(path.read_bytes() for path in sorted(APP.iterdir()))
    folder = MODULES.parent / f"bundle-{hashlib.sha256(source).hexdigest()[:12]}"
    if not folder.exists():
        draft = tempfile.mkdtemp(dir=MODULES.parent)
        options = ["--bundle", "--format=esm", "--jsx=automatic", "--minify", "--log-level=error"]
        options += ["--loader:.woff2=file", "--loader:.ttf=empty"]
        options += ["--alias:@grafana/plugin-compat/datasources=./datasources.js"]
        options += ["--alias:react-router-dom-v5-compat=react-router-dom"]
        command = [MODULES / ".bin/esbuild", "main.jsx", *options, f"--outdir={draft}"]
        subprocess.run(command, cwd=APP, env=os.environ | {"NODE_PATH": str(MODULES)}, check=True)
        Path(draft).rename(folder)
    return folder


@contextmanager
def serving(loki, prometheus, dashboards=ROOT / "grafana/dashboards"):
    """An address on loopback that answers /d/UID as Grafana would."""
    files = {f"/app/{path.name}": path for path in bundle().iterdir()}
    icons = MODULES / "@grafana/ui/dist/public"
    files |= {f"/public/build/{path.relative_to(icons).as_posix()}": path for path in icons.rglob("*.svg")}
    for path in dashboards.glob("*.json"):
        uid = json.loads(path.read_bytes())["uid"]
        files |= {f"/dashboards/{uid}": path, f"/d/{uid}": APP / "index.html"}

    def answer(target):
        path = urlsplit(target).path
        if path in files:
            return 200, mimetypes.guess_type(files[path])[0] or "font/woff2", files[path].read_bytes()
        if not path.startswith(("/loki/api/", "/api/")):
            return 404, "text/plain", b"There is no such dashboard or file."
        try:
            response = http("GET", (loki if path.startswith("/loki/") else prometheus) + target)
        except requests.RequestException:
            return 502, "text/plain", b"The datasource did not answer."
        return response.status_code, "application/json", response.content

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, kind, body = answer(self.path)
            with suppress(ConnectionError):  # The page has moved on.
                self.send_response(status)
                self.send_header("Content-Type", kind)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class Preview:
    def __init__(self, page, address):
        self.page, self.address = page, address
        self.crashes = []
        page.set_default_timeout(180_000)
        page.on("pageerror", lambda error: self.crashes.append(error.stack))

    def set_clock(self, now):
        self.page.clock.set_system_time(now)

    def open(self, url):
        """Takes a whole link, whichever Grafana it names, or just its path. Returns as `drawn` does."""
        parts = urlsplit(url)
        response = self.page.goto(f"{self.address}{parts.path}?{parts.query}")
        if not response.ok:
            raise LookupError(f"{parts.path} is no dashboard. Give one such as /d/mcp-overview.")
        return self.drawn()

    def drawn(self):
        """Waits for every panel, and returns the errors of the queries that failed."""
        failed = self.page.wait_for_function("window.failedQueries?.()", polling=200).json_value()
        self.page.evaluate("async () => { for (let n = 0; n < 10; n++) await new Promise(requestAnimationFrame) }")
        assert not self.crashes, self.crashes
        return failed

    def panel(self, title):
        return self.page.locator("section").filter(has=self.page.get_by_role("heading", name=title, exact=True))

    def text(self, title):
        return " ".join(self.panel(title).get_by_test_id("data-testid panel content").inner_text().split())

    def colour_of(self, title, text):
        return self.panel(title).get_by_text(text, exact=True).first.evaluate("each => getComputedStyle(each).color")

    def rows(self, title):
        """The rows that a table has drawn, each by its headings."""
        self.panel(title).scroll_into_view_if_needed()  # A table lays out no text until it is in view.
        self.drawn()
        headings = [text.strip() for text in self.panel(title).get_by_role("columnheader").all_inner_texts()]
        cells = self.panel(title).get_by_role("gridcell").all_inner_texts()
        width = len(headings) or 1
        return [dict(zip(headings, cells[n : n + width], strict=True)) for n in range(0, len(cells), width)]

    def screenshot(self, path, whole=True):
        height = self.page.evaluate("document.querySelector('main').scrollHeight") if whole else SCREEN["height"]
        self.page.set_viewport_size(SCREEN | {"height": height})
        self.drawn()
        self.page.screenshot(path=path)
        self.page.set_viewport_size(SCREEN)


def page_of(browser, address):
    return Preview(browser.new_page(viewport=SCREEN, locale="en-US", timezone_id="UTC"), address)


@contextmanager
def browsing(address):
    with chromium() as browser:
        yield page_of(browser, address)
