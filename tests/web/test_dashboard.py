import re
import time

import psutil
import pytest
import requests
from playwright.sync_api import expect

from browser import dashboard, page_at, tile
from conversation import tool
from recordings import Session

HOSTILE = '<img src="/x" onerror="document.title=1">**bold** ![a](/y) "><b>'
OLD = 1_700_000_000


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    Session(home, OLD, "archive", agent="old").calls(5, "restore").save()
    shop = Session(home, time.time() - 60)
    shop.lists(tool("search_docs"), tool("check_stock", properties={"quantity": {"type": "integer"}}))
    shop.calls(2, "search_docs", seconds=1).call("check_stock", quantity="two").fails()
    shop.calls(1, "search_docs", seconds=1).save()
    Session(home, time.time() - 59.5, "git").calls(1, "diff").save()
    odd = Session(home, time.time() - 600, HOSTILE, agent="odd", capture="full")
    odd.lists(tool(HOSTILE))
    for _ in range(3):
        odd.call(HOSTILE, **{HOSTILE: HOSTILE}).fails(HOSTILE)
    odd.lists(tool(HOSTILE, HOSTILE))
    finding = odd.events.findings(anomaly="loop").only
    odd.events.append(finding | {"event": "diagnosis", "summary": HOSTILE, "model": "small"})
    odd.save()
    with dashboard(home) as url:
        yield url


def test_one_click_leads_from_the_overview_to_a_failed_call_and_its_reason(url):
    with page_at(url) as page:
        expect(tile(page, "Calls")).to_have_text("13")
        expect(page.get_by_test_id("stVegaLiteChart")).to_have_count(2)
        page.get_by_role("row").filter(has_text="invalid_arguments").get_by_role("link").click()

        expect(page.locator(".card.call")).to_contain_text("Step 3: check_stock")
        expect(page.locator(".card.call")).to_contain_text("quantity: expected integer, got string")
        expect(page).to_have_url(re.compile(r"view=chain&chain=\w+&step=3"))
        page.get_by_text("This agent's timeline").click()
        expect(page.locator("section").filter(has_text="Step").last.locator("td a")).to_have_text(
            ["search_docs", "search_docs", "diff", "check_stock", "search_docs"]
        )


def test_filters_are_in_the_address(url):
    with page_at(url + "/?since=2023-11-13&until=2023-11-17") as page:
        expect(tile(page, "Calls")).to_have_text("5")
        page.get_by_role("combobox", name="Time").click()
        page.get_by_role("option", name="Last hour").click()
        expect(tile(page, "Calls")).to_have_text("8")
        page.get_by_role("combobox", name="Server").click()
        page.get_by_role("option", name="shop").click()

        expect(tile(page, "Calls")).to_have_text("4")
        expect(page).to_have_url(re.compile(r"\?since=1h&server=shop$"))
        page.get_by_role("link", name="Chains").click()
        expect(page.locator("tbody tr")).to_have_count(1)


def test_recorded_text_stays_text_on_every_page(url):
    def check(heading):
        expect(page.locator(".mcpsight").filter(has_text=heading).first).to_be_visible()
        assert HOSTILE in page.locator("body").inner_text()
        assert (page.title(), page.locator("img").count()) == ("mcpsight", 0)

    with page_at(url) as page:
        check("Calls by tool")
        for link, heading in (("Chains", "First failure"), ("Timeline", "Agents"), ("Findings", "A model's guess")):
            page.locator("nav").get_by_role("link", name=link).click()
            check(heading)
        page.locator(".card").filter(has_text="loop").get_by_role("link").click()
        check("Trace and span")


@pytest.mark.parametrize(("query", "advice"), [("since=soon", "such as 15m"), ("view=chain&chain=zz", "no chain's id")])
def test_a_bad_address_is_explained(url, query, advice):
    with page_at(f"{url}/?{query}") as page:
        expect(page.locator(".card.bad")).to_contain_text(advice)


def test_with_no_data_it_says_how_to_get_some_and_then_fills_by_itself(home):
    home.mkdir()
    with dashboard(home) as url, page_at(url) as page:
        expect(page.get_by_text("mcpsight wrap -- COMMAND")).to_be_visible()
        for total in (3, 6):
            Session(home).calls(3).save()
            expect(tile(page, "Calls")).to_have_text(str(total))


def test_only_this_machine_is_served(url):
    port = int(url.rpartition(":")[2])
    sockets = (each for child in psutil.Process().children() for each in child.net_connections())

    assert [each.laddr.ip for each in sockets if each.status == "LISTEN" and each.laddr.port == port] == ["127.0.0.1"]
    upgrade = {
        "Upgrade": "websocket",
        "Connection": "Upgrade",
        "Sec-WebSocket-Version": "13",
        "Sec-WebSocket-Key": "a" * 22 + "==",
    }
    for path, more, allowed in (("/", {}, 200), ("/_stcore/stream", upgrade, 101)):
        for headers in ({}, {"Host": f"rebound.example:{port}"}, {"Origin": "http://localhost:1"}):
            with requests.get(url + path, headers=more | headers, stream=True) as response:
                assert response.status_code == (403 if headers else allowed)
