"""What is firing, what is down, what is silenced, and how much error budget is left."""

import re
import threading
import time
from types import SimpleNamespace

import pytest
import requests
from playwright.sync_api import expect

from browser import dashboard
from mcpsight.cli.options import load_settings
from mcpsight.events import Moment
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.views.web import background
from programs import invoke, until
from recordings import Session

pytestmark = pytest.mark.slow

VIEWS = ["overview", "alerts", "errors", "findings", "tools", "calls", "callers", "chains", "timeline", "compare"]


def beats(session, first, last):
    beat = {"v": 1, "event": "heartbeat", "server": session.server.name, "phase": "alive", "tap": "proxy"}
    for at in range(int(first), int(last), 30):
        session.events.append(beat | {"instance": str(first), "interval_s": 30, "timestamp": Moment(at, 0).timestamp})
    return session


def fail_for_a_minute(session, tool):
    for number in range(30):
        session.by(f"user-{number % 3}", "acme").call(tool, n=number).raises("KeyError", "'rate'", ["shop:pay:12"])
        session.wait(2)
    return session


def test_a_server_that_is_down_heads_every_page_until_it_is_back(home, visit):
    now = time.time()
    session = beats(Session(home, now - 1800).calls(3), now - 1800, now - 600).save()
    Session(home, now - 60, "other").calls(1).save()
    with dashboard(home) as url:
        for view in [*VIEWS, f"chain&chain={session.chain_id}", "overview&server=other&user=nobody&until=1d"]:
            shown = requests.get(f"{url}&view={view}").text
            assert re.search(r'<main[^>]*>\s*<div class="notice bad" id="down"[^>]*>\s*<p><b>shop is down', shown), view

        page = visit(url)
        invoke("silence", "--server", "shop", "--for", "1h", "--reason", "moving house")
        expect(page.locator("#down")).to_contain_text(re.compile("Silenced until .*: moving house"))

        beats(session, time.time() - 31, time.time()).save()
        expect(page.locator("#down")).to_have_count(0)
        expect(page.locator(".band.began.ended b").first).to_have_attribute("title", re.compile("down: shop. Began"))
        page.get_by_role("link", name="Alerts", exact=True).click()
        expect(page.locator("#earlier tbody tr")).to_contain_text(re.compile(r"down.*\b(8|9|10)m \d+s", re.DOTALL))


def test_a_firing_alert_says_who_is_hit_and_leads_to_its_line(home, visit):
    fail_for_a_minute(Session(home, time.time() - 90), "pay").save()
    with dashboard(home) as url:
        page = visit(url)
        alert = page.locator("#firing .card").filter(has_text="Tool is failing")
        expect(alert).to_contain_text("3 users in 1 tenant")
        expect(page.locator(".band.began:not(.ended)").first).to_be_attached()
        alert.get_by_text("An example").click()
        expect(page.locator(".card.call")).to_contain_text("shop:pay:12")
        page.go_back()

        invoke("silence", "--tool", "pay", "--for", "1h")
        expect(alert).to_contain_text("Silenced until")
        alert.get_by_text("See why").click()
        expect(page.locator(".card.error")).to_contain_text(re.compile("30 times.*Silenced until", re.DOTALL))


def test_a_blocked_loop_is_listed_once_and_leads_to_its_line(home, visit):
    session = Session(home, time.time() - 60)
    for number in range(3):
        session.call("export", n=number).blocks_loop(6, "shop:export:30").returns()
    session.save()
    with dashboard(home) as url:
        page = visit(url + "&view=alerts")
        page.locator(".card.alert").filter(has_text="blocked the event loop").get_by_text("See why").click()

        expect(page.locator(".card.finding")).to_contain_text(re.compile("shop:export:30.*before we saw", re.DOTALL))


def test_an_alert_that_ended_is_marked_on_the_charts_and_counts_against_the_budget(home, visit):
    now = time.time()
    session = fail_for_a_minute(Session(home, now - 7200).calls(10, "pay"), "pay")
    for _ in range(96):
        session.calls(10, "pay").wait(30)
    beats(beats(session, now - 7200, now - 3600), now - 2400, now + 1).save()
    (home / "config.toml").write_text("slo = 0.9\n")
    with dashboard(home) as url:
        page = visit(url)

        expect(page.locator("#firing")).to_have_count(0)
        failing = page.locator(".band.began.ended b[title^='Tool is failing: shop pay']")
        expect(failing).to_have_count(3)
        expect(page.locator("#objectives tbody td")).to_contain_text(["shop", "90%", "97%", "m ", "70% of the error"])


def test_in_a_large_home_a_slow_answer_holds_up_no_page_and_an_old_one_is_never_shown(home, monkeypatch):
    def count_calls(recordings, settings, now):
        may_answer.wait()
        return recordings.tuples("SELECT count(*) FROM {calls}")[0][0]

    monkeypatch.setattr(background, "_SMALL_HOME_BYTES", 0)
    session, may_answer = Session(home).calls(3).save(), threading.Event()
    with background.Background(load_settings({})) as answers, Recordings([home], Selection()) as recordings:
        assert answers.ask(count_calls, recordings) is None
        may_answer.set()
        until(lambda: answers.changes == 1)
        session.calls(2).save()
        assert answers.ask(count_calls, recordings) == 3

        may_answer.clear()
        an_hour_later = time.time() + 3600
        monkeypatch.setattr(background, "time", SimpleNamespace(time=lambda: an_hour_later))
        assert answers.ask(count_calls, recordings) is None
        may_answer.set()
        assert answers.ask(count_calls, recordings, patience=60) == 5
