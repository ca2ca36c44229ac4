"""What is happening now, and what is not known."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from browser import dashboard, tile
from mcpsight.cli.options import load_settings
from mcpsight.events import Moment
from mcpsight.views.web.app import application
from mcpsight.views.web.source import Source
from recordings import Session

pytestmark = pytest.mark.slow


def test_with_no_data_it_says_how_to_get_some_then_fills_by_itself_and_says_when_it_stops(home, visit):
    home.mkdir()
    with dashboard(home) as url:
        page = visit(url)
        expect(page.get_by_text(f"mcpsight wrap --home {home} -- COMMAND")).to_be_visible()
        for total in (3, 6):
            Session(home).calls(3).save()
            expect(tile(page, "Calls")).to_have_text(str(total))
        expect(page.get_by_text("no longer updated")).to_be_hidden()

    expect(page.get_by_text("no longer updated")).to_be_visible()


def test_a_long_indexing_shows_its_progress(home, monkeypatch):
    monkeypatch.setattr(Source, "indexed", 0.4)
    go_on, sent = threading.Event(), []
    scope = {"type": "http", "method": "GET", "path": "/", "query_string": b"token=x", "server": ("127.0.0.1", 1)}

    async def send(message):
        sent.append(message)

    with Source(load_settings({})) as source:
        source.in_turn(go_on.wait)
        asked = application(source, "x")(
            scope | {"headers": [(b"host", b"localhost"), (b"accept", b"text/html")]}, None, send
        )
        with ThreadPoolExecutor() as elsewhere:  # The browser's driver has this thread's event loop.
            elsewhere.submit(asyncio.run, asked).result()
        go_on.set()

    assert b'<progress value="0.4">' in sent[-1]["body"]


def test_a_hanging_call_is_in_every_view_and_stops_being_open_when_it_ends(home, visit):
    session = Session(home, time.time() - 1200)
    hanging = session.call("export")
    session.wait(600)
    session.save()
    with dashboard(home) as url:
        page = visit(url + "&since=15m")
        page.locator("#open-now").get_by_role("link", name="export").click()
        expect(page.locator(".card.call")).to_contain_text("so far")
        expect(page.locator(".card.finding").first).to_contain_text("is still open")
        page.get_by_text("This agent's timeline").click()
        expect(page.locator(".line")).to_contain_text("so far")
        page.get_by_role("link", name="Chains").click()
        expect(page.locator("tbody tr")).to_contain_text("Open for 2")
        page.get_by_role("link", name="Findings").click()
        expect(page.get_by_text("is still open")).to_have_count(2)

        hanging.cancel()
        session.save()
        expect(page.get_by_text("It has ended since")).to_have_count(2)
        page.get_by_text("The call").last.click()
        expect(page.locator(".card.call")).to_contain_text("Cancelled")
        expect(page.get_by_text("is still open")).to_have_count(0)
        page.get_by_role("link", name="Overview").click()
        expect(tile(page, "No reply yet")).to_have_text("0")
        expect(page.locator("#open-now")).to_have_count(0)


def test_what_is_not_known_never_looks_like_health(home, visit):
    session = Session(home, time.time() - 700).calls(3)
    common = {"v": 1, "server": "shop", "timestamp": Moment(time.time() - 600, 0).timestamp}
    beat = {"instance": "a", "phase": "alive", "interval_s": 30, "tap": "proxy"}
    session.events += [common | {"event": "gap", "dropped": 1200, "reason": "the queue was full"}]
    session.events += [common | {"event": "heartbeat"} | beat]
    session.save()
    (home / "logs" / "torn.jsonl").write_text('{"v": 1, "times\n')
    with dashboard(home) as url:
        for view in ("overview", "errors", "findings", "compare"):
            notice = visit(f"{url}&view={view}").get_by_role("status")
            for lack in ("Missing 1,200 events of shop", "Skipped 1 line", "recorder of shop has been silent"):
                expect(notice).to_contain_text(lack)

        page = visit(url)
        (home / "logs" / "damaged.jsonl.gz").write_text("not gzip")
        expect(page.locator(".problem")).to_contain_text("damaged.jsonl.gz")
        expect(page.locator(".tile")).to_have_count(0)
        (home / "logs" / "damaged.jsonl.gz").unlink()
        expect(tile(page, "Calls")).to_have_text("3")
