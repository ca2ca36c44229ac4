from contextlib import ExitStack

import pytest

from browser import chromium


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a page. The test fails if that page asks anything of another address, or if its script raises."""
    strays = []
    with ExitStack() as stack:

        def opened(url, width=1280, **options):
            origin = "/".join(url.split("/")[:3]) + "/"
            page = stack.enter_context(browser.new_page(viewport={"width": width, "height": 900}, **options))
            page.set_default_timeout(60_000)
            page.on("request", lambda request: request.url.startswith((origin, "data:")) or strays.append(request.url))
            page.on("pageerror", strays.append)
            page.goto(url)
            page.locator("progress").wait_for(state="detached")
            return page

        yield opened
    assert strays == []
