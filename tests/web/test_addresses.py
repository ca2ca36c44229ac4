"""Back, reload and a shared link give the view that the user saw."""

import re
import time
from datetime import datetime

import pytest
import requests
from playwright.sync_api import expect

from browser import dashboard, tile, without_token
from conversation import tool
from recordings import Session

pytestmark = pytest.mark.slow

OLD = datetime.fromisoformat("2023-11-14T12:00:00Z").timestamp()


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    archive = Session(home, OLD, "archive", agent="old")
    for seconds in (0.1, 0.2, 9, 0.3):
        archive.calls(1, "restore", seconds=seconds)
    archive.calls(1, "purge", seconds=12).save()
    Session(home, OLD + 86400, "archive", agent="old").calls(2, "restore").save()
    start = time.time() - 60
    shop = Session(home, start)
    shop.lists(tool("search_docs"), tool("check_stock", properties={"quantity": {"type": "integer"}}))
    shop.calls(2, "search_docs", seconds=1).call("check_stock", quantity="two").fails()
    shop.calls(1, "search_docs", seconds=1).save()
    Session(home, start + 0.5, "git").calls(1, "diff").save()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        with dashboard(home) as url:
            patch.undo()
            yield url


def test_one_click_leads_from_the_overview_to_a_failed_call_and_its_reason(url, visit):
    page = visit(url)
    expect(tile(page, "Calls")).to_have_text("12")
    page.locator(".card.error").get_by_text("Latest call").click()

    expect(page.locator(".card.call")).to_contain_text("Step 3: check_stock")
    expect(page.locator(".card.call")).to_contain_text("quantity: expected integer, got string")
    expect(page).to_have_url(re.compile(r"view=chain&chain=\w+&span=\w+"))
    page.get_by_text("This agent's timeline").click()
    expect(page.locator(".line b")).to_have_text(["search_docs", "search_docs", "diff", "check_stock", "search_docs"])


def test_each_change_of_a_filter_is_one_step_of_history(url, visit):
    def check(query, calls, server):
        expect(page).to_have_url(f"{without_token(url)}?{query}")
        expect(tile(page, "Calls")).to_have_text(calls)
        expect(page.get_by_label("Server").locator(":checked")).to_have_text(server)

    page = visit(url + "&since=2023-11-13&until=2023-11-17")
    page.get_by_label("Time").select_option(label="Last hour")
    check("since=1h", "5", "All servers")
    page.get_by_label("Server").select_option(label="shop")
    check("since=1h&server=shop", "4", "shop")
    page.reload()
    check("since=1h&server=shop", "4", "shop")
    page.go_back()
    check("since=1h", "5", "All servers")
    page.go_back()
    check("since=2023-11-13&until=2023-11-17", "7", "All servers")
    expect(page.get_by_label("Until")).to_have_value("2023-11-17")


def test_a_typed_time_and_a_choice_by_keyboard_take_effect_at_enter(url, visit):
    page = visit(url)
    page.get_by_label("From").fill("2023-11-14 21:00")
    page.get_by_label("Until").fill("21:01")
    page.keyboard.press("Enter")
    expect(tile(page, "Calls")).to_have_text("5")

    page.get_by_label("Tool").focus()
    page.keyboard.press("ArrowDown")
    page.keyboard.press("ArrowDown")
    expect(page.get_by_label("Tool")).to_have_value("restore")
    page.keyboard.press("Enter")
    expect(tile(page, "Calls")).to_have_text("4")


def test_yesterday_is_the_whole_day_before(home, visit):
    midnight = datetime.now().astimezone().replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
    for start, count in [(midnight - 30 * 3600, 1), (midnight - 20 * 3600, 2), (midnight - 1, 4), (midnight, 8)]:
        Session(home, start).calls(count).save()
    with dashboard(home) as url:
        page = visit(url)
        page.get_by_label("Time").select_option(label="Yesterday")
        expect(tile(page, "Calls")).to_have_text("6")


def test_a_bar_of_the_chart_leads_to_its_own_time(url, visit):
    page = visit(url + "&server=archive")
    page.locator(".columns a[href]").first.click()

    expect(tile(page, "Calls")).to_have_text("5")


def test_a_bar_that_the_period_cuts_opens_only_the_calls_that_it_counts(url, visit):
    page = visit(url + "&server=archive&since=2023-11-14T21:00:05&until=2023-11-20")
    first = page.locator(".columns a[href]").first
    expect(first).to_have_attribute("title", re.compile(": 3 calls"))
    first.click()

    expect(tile(page, "Calls")).to_have_text("3")


def test_slowest_opens_the_slow_call(url, visit):
    page = visit(url + "&view=tools")
    page.get_by_role("row").filter(has_text="restore").get_by_title("Open the slowest call").click()

    expect(page.locator(".card.call h2")).to_have_text("Step 3: restore")


def test_a_chain_opens_by_the_start_of_its_id_after_since_has_moved_past_it(url, visit):
    page = visit(url + "&view=chains&tool=purge")
    start = page.locator("a.id").inner_text()
    page.goto(f"{url}&view=chain&chain={start}&step=4&since=15m&server=shop")

    expect(page.locator(".card.call h2")).to_have_text("Step 4: restore")


def test_an_old_chain_leads_to_its_own_place_in_the_timeline(url, visit):
    page = visit(url + "&view=chains&tool=purge")
    page.locator("a.id").click()
    page.get_by_text("This agent's timeline").click()
    expect(page.locator(".line")).to_have_count(5)

    page.get_by_text("It has later calls").click()
    expect(page.locator(".line")).to_have_count(7)


def test_times_are_in_one_zone_and_say_which_wherever_the_browser_is(url, visit):
    page = visit(url + "&view=timeline&agent=old&until=2023-11-15", timezone_id="America/New_York")
    expect(page.locator(".line time").first).to_have_text("21:00:00 JST")
    page.get_by_role("link", name="Overview").click()

    expect(page.get_by_role("heading", name="Calls per")).to_contain_text("in JST")
    expect(page.locator(".columns span").first).to_contain_text("21:00:")
    expect(page.locator(".period")).to_contain_text("until 15 Nov 2023 00:00:00 JST")


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("since=soon", "such as 15m"),
        ("view=chain&chain=zz", "id that starts with zz"),
        ("view=nothing", "no view named nothing"),
        ("view=calls&page=0", "page must be a number from 1"),
        ("view=calls&up_to=x", "up_to must be a number"),
        ("view=call&started=1&id=x", "not in the recordings"),
    ],
)
def test_a_bad_address_is_explained(url, query, advice):
    answer = requests.get(f"{url}&{query}")

    assert answer.status_code == 400
    assert advice in answer.text
