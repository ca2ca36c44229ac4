"""Who was affected, and where the time went: the search box, the filters, the page of callers and the charts."""

import re
import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from browser import dashboard, tile
from conversation import tool
from programs import recorded
from recordings import Session

pytestmark = pytest.mark.slow

EARLIER, NOW = time.time() - 7200, time.time() - 300
CLOCK = f"{datetime.fromtimestamp(EARLIER).astimezone():%H:%M}"
ODD_NAME = 'bob "><b>'
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    (home / "hash.key").write_bytes(b"key")
    (home / "config.toml").write_text('trace_url = "https://traces.example/t/{trace_id}"\n')
    ada = Session(home, EARLIER, agent="a1").by("ada", "acme", tags={"env": "prod"})
    ada.handshake(client="cursor")
    ada.calls(6, "quote", seconds=2, slow_at="billing:fetch_rate:52", slow_in="httpx")
    for number in range(3):
        ada.call("pay", n=number).fails("Database connection refused")
    ada.call("pay", n=9).cancel()
    ada.save()

    bob = Session(home, NOW, agent="b1").by(ODD_NAME, "Globex", tags={"env": "staging"})
    bob.handshake(client="codex")
    bob.lists(tool("quote"), tool("pay"), tool("export"), tool("total", properties={"n": {"type": "integer"}}))
    bob.calls(2, "quote", seconds=3, slow_at="orders:save:17", slow_in="sqlite3")
    bob.call("pay", n=1).fails("Database connection refused")
    bob.call("total", n="x").fails("Input validation error")
    bob.call("total", n=1).raises("KeyError", "'rate'", ["shop:total:8", "shop:rate_of:21"])
    bob.call("export").blocks_loop(2.5, "shop:export:30").returns()
    bob.save()

    verified = Session(home, NOW + 60, agent="c1").by(subject="cleo")
    traced = verified.call("quote")
    traced.call.join_trace(TRACE)
    traced.returns()
    verified.save()
    return home


@pytest.fixture(scope="module")
def url(recordings):
    with dashboard(recordings) as url:
        yield url


def search(page, text):
    page.get_by_label("Search").fill(text)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def test_the_search_box_finds_calls_by_caller_outcome_time_and_error_text(url, visit):
    page = visit(url)
    for text, count in {
        "ada": 10,
        "globex": 6,
        "cleo": 1,
        "codex": 6,
        "env=prod": 10,
        "staging": 6,
        "cancelled": 1,
        "failed": 6,
        "CONNECTION ref": 4,
        "keyerror": 1,
        CLOCK: 10,
        f"acme failed {CLOCK}": 3,
        "tenant:Globex connection": 1,
        "ada refused connection": 0,
        "nothing-like-it": 0,
    }.items():
        page.goto(url)
        search(page, text)
        assert (text, page.locator("tbody tr").count()) == (text, count)


def test_the_search_box_opens_any_id_whatever_the_filters_are(url, recordings, visit):
    ends = recorded(recordings).ends()
    page, call = visit(url + "&user=nobody"), ends[7]
    for text, span in [
        (call["span_id"][:8], call["span_id"]),
        (TRACE.upper(), ends[-1]["span_id"]),
        (f"00-{TRACE}-00f067aa0ba902b7-01", ends[-1]["span_id"]),
        (call["trace_id"], ends[6]["span_id"]),
        (call["chain_id"][:8], ends[6]["span_id"]),
    ]:
        search(page, text)
        expect(page.locator("#span")).to_have_text(span)
    search(page, "a1")
    expect(page.get_by_role("heading", name="cursor, for ada")).to_be_visible()
    search(page, "0123456789abcdef")
    expect(page.locator(".problem")).to_contain_text("has an id that starts with 0123456789abcdef")


def test_the_page_of_callers_gives_each_ones_figures_and_leads_to_their_overview(url, visit):
    page = visit(url + "&view=callers")
    cells = page.get_by_role("row").filter(has_text="ada").locator(".number")
    expect(cells).to_contain_text(["10", "3", "30.0%", "0", "2.0s", " B"])
    page.get_by_role("link", name="Callers' mistakes").click()
    page.locator("td.lead a").first.click()
    expect(page.get_by_label("User")).to_have_value(ODD_NAME)
    expect(tile(page, "Calls")).to_have_text("6")
    expect(tile(page, "Server's error rate")).to_have_text("33.3%")
    expect(tile(page, "Callers' mistakes")).to_have_text("16.7%")

    page.goto(url + "&view=callers")
    page.get_by_role("link", name="Tag env").click()
    expect(page.locator("td.lead")).to_have_text(["prod", "staging", "Not known"])
    page.get_by_role("link", name="staging").click()
    page.get_by_label("Client").fill("cursor")
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("client=cursor&tag=env%3Dstaging"))
    expect(tile(page, "Calls")).to_have_text("0")


def test_an_error_is_titled_by_its_sentence_and_says_who_is_hit(url, visit):
    page = visit(url + "&view=errors")
    page.get_by_role("link", name="Most frequent").click()
    expect(page.locator(".card.error").first).to_contain_text("2 users in 2 tenants")
    page.get_by_role("heading", name="Database connection refused").get_by_role("link").click()
    page.get_by_role("link", name="acme 3").click()

    expect(page.locator("tbody tr")).to_have_count(3)


def test_a_call_shows_its_stack_and_links_to_its_trace(url, recordings, visit):
    page = visit(url)
    search(page, "KeyError")
    page.locator("td.lead a").click()

    expect(page.locator(".card.call")).to_contain_text("shop:total:8 shop:rate_of:21")
    trace_id = recorded(recordings).ends().where(tool_name="total")[-1]["trace_id"]
    expect(page.get_by_text("Open the trace")).to_have_attribute("href", f"https://traces.example/t/{trace_id}")


def test_a_tools_page_names_its_leading_slow_place(url, visit):
    page = visit(url + "&view=tool&tool=quote")
    expect(page.locator(".slow-place")).to_contain_text("75% of slow calls wait in httpx, at billing:fetch_rate:52")
    page.get_by_text("The slowest calls").click()

    expect(page.locator("tbody tr").first).to_contain_text("Waited in sqlite3, at orders:save:17")


def test_a_blocked_loop_is_named_beside_the_latency_that_it_makes_too_low(url, visit):
    page = visit(url + "&view=tool&tool=quote")
    expect(page.locator("#blocked")).to_contain_text(
        re.compile(r"export\s+at shop:export:30.*before we saw", re.DOTALL)
    )
    page.get_by_text("Every block").click()
    page.get_by_text("The call", exact=True).click()

    expect(page.locator(".card.call")).to_contain_text("Spent its time at shop:export:30")


def test_a_small_error_rate_fills_its_own_chart(home, visit):
    Session(home, NOW).calls(100, failures=2, seconds=0.25).save()
    with dashboard(home) as url:
        page = visit(url)
        rate, latency = (page.locator(".charts .panel").filter(has_text=name) for name in ("Error rate", "Latency"))

        assert rate.locator(".columns i").bounding_box()["height"] > 100
        expect(rate.locator("a[href]")).to_have_attribute("title", re.compile("2.0% server's fault"))
        expect(latency.locator("a[href]")).to_have_attribute("title", re.compile("p95 about 250ms"))
