"""Error groups, a tool's advice, comparisons, tasks and real values."""

import time

import pytest
from playwright.sync_api import expect

from browser import dashboard, tile
from conversation import tool
from mcpsight.events import AUTH_REJECTED
from programs import everything_in, invoke
from recordings import Session
from transcripts import ClaudeCode

pytestmark = pytest.mark.slow

NOW = time.time()


def introduce(session, version):
    hello = {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}}
    session.ask("initialize").result(hello | {"serverInfo": {"name": "shop", "version": version}})


def release(home, version, start, seconds):
    session = Session(home, start)
    introduce(session, version)
    session.lists(tool("search"), tool("stock", properties={"quantity": {"type": "integer"}}), tool("unused"))
    for _ in range(40):
        session.calls(1, "search", seconds=seconds).calls(1, "stock").wait(60)
    return session


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    release(home, "1.0", NOW - 3 * 86400, 0.02).save()
    session = release(home, "1.1", NOW - 7200, 0.9)
    for number in range(6):
        session.call("stock", quantity=f"{number} boxes").fails("Bad quantity")
        session.call("stock", quantity=number).returns()
    session.call("search", q="x").fails("Error executing tool search")
    end = session.events.ends()[-1]
    end["raised_at"] = "shop.search:run:41"
    of_call = {name: end[name] for name in ("v", "timestamp", "server", "chain_id", "span_id")}
    log = {"event": "log", "level": "error", "logger": "shop", "error_type": "KeyError", "error_message": "'index'"}
    session.events.append(of_call | log)
    session.ask("resources/read", {"uri": "file:///a"}).error(-32002, "Resource not found")
    refusal = {"method": "tools/call", "error_type": AUTH_REJECTED, "cause": "denied", "error_message": "HTTP 401"}
    session.events.append(session.events[-1] | refusal | {"request_id": "900"})
    session.save()
    with dashboard(home) as url:
        yield url


def test_an_error_group_tells_its_cause_blame_and_exception_and_leads_to_each_call(url, visit):
    page = visit(url + "&view=errors")
    raised = page.locator(".card.error").filter(has_text="Raised KeyError: 'index' at shop.search:run:41")
    expect(raised.locator(".badge.new")).to_be_visible()
    raised.get_by_text("Latest call").click()
    expect(page.locator("section").filter(has_text="Requests that failed")).to_contain_text("resources/read")
    page.go_back()
    page.get_by_role("link", name="Caller's mistake").click()
    page.get_by_role("link", name="Tool calls").click()

    expect(page.locator(".card.error")).to_contain_text("Bad request (caller's mistake)")
    page.get_by_text("All 6").click()
    expect(page.locator("tbody tr")).to_have_count(6)


def test_failed_reads_and_auth_refusals_are_shown_and_are_no_calls(url, visit):
    page = visit(url)
    expect(tile(page, "Failed")).to_have_text("7")
    tile(page, "Failed requests").click()

    expect(page.locator(".card.error")).to_have_count(2)
    expect(page.locator(".card.error").filter(has_text="resources/read")).to_contain_text("Resource not found")
    page.get_by_role("link", name="HTTP 401").click()
    page.locator("td.lead a").click()
    expect(page.locator(".card.call")).to_contain_text("HTTP 401")


def test_a_tool_has_a_page_with_its_advice(url, visit):
    page = visit(url + "&view=tools")
    expect(page.locator("section").filter(has_text="Listed, but")).to_contain_text("unused")
    page.get_by_role("link", name="stock").click()

    expect(tile(page, "Calls")).to_have_text("92")
    advice = page.locator(".card.advice").filter(has_text="integer")
    expect(advice).to_contain_text("quantity")
    advice.get_by_role("link", name="An example").click()
    expect(page.locator(".card.call")).to_contain_text("expected integer, got string")


def test_two_versions_or_periods_are_compared(url, visit):
    page = visit(url + "&view=compare&tool=search")
    expect(page.locator(".verdict")).to_have_text("1 regression")
    expect(page.get_by_role("heading", name="shop version 1.0 → version 1.1")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="worse")).to_contain_text("20ms → 900ms")

    for before, after, told in (("1.1", "1.0", "No regression"), ("..1d", "1d..", "1 regression"), ("1.0", "9", "1.1")):
        page.get_by_label("Before").fill(before)
        page.get_by_label("After").fill(after)
        with page.expect_navigation():
            page.get_by_role("button", name="Compare").click()
        expect(page.locator(".verdict, main .notice")).to_contain_text(told)


def test_a_task_spans_servers_and_its_values_are_read_only_when_asked_and_never_stored(home, user, visit):
    transcript = ClaudeCode(user, start=NOW - 500).prompt().call("find", {"text": "zebra crossing"}, "a quokka")
    transcript.answer(transcript.wait(1).ask("commit", {}, prefix="mcp__git__"), "done")
    transcript.wait(100).prompt().call("later", {}).save()
    invoke("import", "--home", home)
    with dashboard(home) as url:
        page = visit(url + "&view=timeline")
        page.get_by_role("link", name="Task", exact=True).click()
        page.get_by_role("row").filter(has_text="git, notes").get_by_role("link").click()
        expect(page.locator(".line b")).to_have_text(["find", "commit"])
        page.locator(".line").first.click()
        expect(page.locator(".card.call")).to_contain_text("text: string")
        assert "zebra" not in page.content()

        page.get_by_text("Read them from the client's transcript").click()
        expect(page.locator(".card.call")).to_contain_text("zebra crossing")
        expect(page.locator(".card.call")).to_contain_text("a quokka")
        assert "zebra" not in everything_in(home)

        transcript.path.unlink()
        page.reload()
        expect(page.locator(".card.call")).to_contain_text("No transcript on this machine has this call")


def test_a_time_filter_from_another_page_does_not_cut_a_side_short(url, visit):
    page = visit(url + "&since=3h")
    page.get_by_role("link", name="Compare").click()

    expect(page.get_by_role("row").filter(has_text="search").first).to_contain_text("40 → 41")
    expect(page.locator(".verdict")).to_contain_text("regression")
    expect(page.get_by_label("Time")).to_have_count(0)


def test_no_link_leads_to_a_change_whose_text_was_not_recorded(home, visit):
    for version, start in [("1", NOW - 900), ("2", NOW - 600)]:
        session = Session(home, start)
        introduce(session, version)
        session.lists(tool("search", f"Version {version}."))
        session.calls(3, "search").save()
    with dashboard(home) as url:
        page = visit(url + "&view=compare")
        expect(page.locator("tr.more")).to_contain_text("The old and new text were not recorded")
        page.get_by_role("link", name="search").click()
        expect(page.get_by_text("Changes to its definition")).to_have_count(0)

        session.lists(tool("search", "Version 3."))
        session.save()
        page.get_by_text("Changes to its definition").click()
        expect(page.locator("ins")).to_have_text("3")


def test_a_tool_that_hung_or_has_few_calls_is_not_called_fine(home, visit):
    session = Session(home, NOW - 900).calls(30, "fine").calls(3, "rare").calls(30, "export")
    session.call("export")
    session.wait(100)
    session.save()
    with dashboard(home) as url:
        for name, told in [
            ("fine", "suggest no change"),
            ("rare", "Too few"),
            ("never", "Too few"),
            ("export", "hung call"),
        ]:
            for view in ("tool", "advice"):
                expect(visit(f"{url}&view={view}&tool={name}").locator(".nothing").last).to_contain_text(told)
