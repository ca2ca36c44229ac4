"""What is happening now, and what is not known."""

import asyncio
import re
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from browser import dashboard, tile
from mcpsight.cli.options import load_settings
from mcpsight.events import Moment
from mcpsight.query.browsing.open_calls import open_calls
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.views.web.app import application
from mcpsight.views.web.background import Background
from mcpsight.views.web.source import RecordingsSource
from programs import recorded, until
from recordings import Session
from wrapping import is_gone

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
    monkeypatch.setattr(RecordingsSource, "indexed", 0.4)
    go_on, sent = threading.Event(), []
    scope = {"type": "http", "method": "GET", "path": "/", "query_string": b"token=x", "server": ("127.0.0.1", 1)}

    async def send(message):
        sent.append(message)

    with RecordingsSource(load_settings({})) as source:
        source.submit(go_on.wait)
        asked = application(source, Background(source.settings), "x")(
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
    session.events += [common | {"event": "gap", "dropped": 1200, "reason": "the queue was full"}]
    session.save()
    (home / "logs" / "torn.jsonl").write_text('{"v": 1, "times\n')
    with dashboard(home) as url:
        for view in ("overview", "errors", "findings", "compare"):
            notice = visit(f"{url}&view={view}").get_by_role("status")
            for lack in ("Missing 1,200 events of shop", "Skipped 1 line"):
                expect(notice).to_contain_text(lack)

        page = visit(url)
        (home / "logs" / "damaged.jsonl.gz").write_text("not gzip")
        expect(page.locator(".problem")).to_contain_text("damaged.jsonl.gz")
        expect(page.locator(".tile")).to_have_count(0)
        (home / "logs" / "damaged.jsonl.gz").unlink()
        expect(tile(page, "Calls")).to_have_text("3")


def test_an_empty_home_says_how_to_get_data_whatever_time_is_chosen(home, visit):
    home.mkdir()
    with dashboard(home, "--no-browser", "--since", "24h") as url:
        expect(visit(url).get_by_text("No calls are recorded yet")).to_be_visible()


def test_when_one_of_two_hung_calls_ends_the_other_is_still_open(home, visit):
    session = Session(home, time.time() - 700)
    session.call("export", n=1)
    session.wait(100)
    second = session.call("export", n=2)
    session.wait(100)
    second.returns()
    session.save()
    with dashboard(home) as url:
        page = visit(url + "&view=findings")
        expect(page.get_by_text("1 of these calls is still open")).to_have_count(2)
        expect(page.get_by_text("It has ended since")).to_have_count(0)
        page.get_by_text("The open call").first.click()
        expect(page.locator(".card.call h2")).to_have_text("Step 1: export")

        page.goto(url + "&view=calls")
        page.get_by_role("link", name="Hung").click()
        expect(page.locator("tbody .badge")).to_have_text(["OK", "Open"])


@pytest.mark.posix
def test_the_calls_of_a_killed_recorder_are_not_open(home, wrap, visit):
    silent = [sys.executable, "-c", "import sys; sys.stdin.read()"]
    killed, running = wrap("--name", "killed", command=silent), wrap("--name", "running", command=silent)
    for number in range(5):
        killed.send("lost", n=number)
    until(lambda: len(recorded(home).where(event="call")) == 5)
    running.send("hanging")
    until(lambda: len(recorded(home).where(event="call")) == 6)
    recorder = killed.recorder
    recorder.suspend()
    killed.kill()
    recorder.kill()
    until(lambda: is_gone(recorder.pid))

    with dashboard(home) as url:
        page = visit(url)
        expect(page.locator("#open-now td.lead a")).to_have_text(["hanging"])
        tile(page, "No reply yet").click()
        expect(page.locator("tbody .badge")).to_have_text(["Open"] + ["No reply recorded"] * 5)


def test_on_another_machine_heartbeats_or_overdue_findings_tell_which_calls_are_open(home):
    now = time.time()
    for server, last_beat in [("beating", now - 10), ("silent", now - 900), ("overdue", None), ("hanging", None)]:
        session = Session(home, now - 1000, server)
        session.call("export")
        if server in ("silent", "hanging"):
            session.wait(90)
        beat = {"v": 1, "event": "heartbeat", "server": server, "instance": "a", "phase": "alive", "tap": "proxy"}
        for at in (now - 1010, last_beat) if last_beat else ():
            session.events.append(beat | {"interval_s": 30, "timestamp": Moment(at, 0).timestamp})
        session.save()

    with Recordings([home], Selection()) as recordings:
        assert {each.call.server for each in open_calls(recordings, load_settings({}), now)} == {"beating", "hanging"}


def test_an_open_calls_timer_counts_each_second_with_no_help_from_the_server(home, visit):
    session = Session(home)
    session.call("export")
    session.save()
    with dashboard(home) as url:
        page = visit(url)
        page.route("**/version", lambda route: route.abort())
        page.clock.set_fixed_time(session.start + 41.5)
        expect(page.locator("#open-now")).to_contain_text("41s so far")
        page.clock.set_fixed_time(session.start + 3 * 60 + 2.5)
        expect(page.locator("#open-now")).to_contain_text("3m 2s so far")


def test_selected_text_pauses_updates_and_the_page_says_so(home, visit):
    session = Session(home).calls(3).save()
    with dashboard(home) as url:
        page = visit(url)
        page.get_by_role("heading", name="Error rate").select_text()
        expect(page.get_by_text("Updates are paused")).to_be_visible()
        session.calls(2).save()
        page.evaluate("getSelection().removeAllRanges()")

        expect(tile(page, "Calls")).to_have_text("5")
        expect(page.get_by_text("Updates are paused")).to_be_hidden()


def test_an_update_keeps_what_was_typed_and_where(home, visit):
    Session(home).calls(3).save()
    with dashboard(home) as url:
        page = visit(url + "&view=compare")
        page.get_by_label("Before").fill("1.4")
        page.get_by_label("User").fill("ad")
        shown = page.locator("main").get_attribute("data-version")
        Session(home, server="other").calls(1).save()
        expect(page.locator("main")).not_to_have_attribute("data-version", shown)
        page.keyboard.type("a")

        expect(page.get_by_label("Before")).to_have_value("1.4")
        expect(page.get_by_label("User")).to_have_value("ada")
        expect(page.locator("main > :is(form, h1)")).to_have_text(
            [re.compile(each) for each in ("Server", "^Compare", "Before")]
        )
