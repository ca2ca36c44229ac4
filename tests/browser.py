"""The dashboard as a process, and headless Chromium."""

import re
import subprocess
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from programs import MCPSIGHT, free_port, program

_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]

expect.set_options(timeout=60_000)


@contextmanager
def dashboard(home, *options):
    """The address that it prints. Add `&view=…` for another page."""
    command = [MCPSIGHT, "ui", "--home", home, "--port", str(free_port()), *(options or ["--no-browser"])]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            told = process.stderr.readline()
            address = re.search(r"http://\S+", told)
            assert address, told
            yield address[0]
        finally:
            process.terminate()
            print(process.stderr.read())


def without_token(url):
    return url.partition("?")[0]


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_OFFLINE) as browser:
        yield browser


@contextmanager
def page_at(url):
    """Fails if the page asks anything of another address."""
    asked = []
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.set_default_timeout(60_000)
        page.on("request", lambda request: asked.append(request.url))
        page.goto(url)
        yield page
    assert [address for address in asked if not address.startswith((url.partition("?")[0], "data:", "blob:"))] == []


def tile(page, name):
    return page.locator(".tile").filter(has=page.get_by_text(name, exact=True)).locator("b")
