"""The dashboards as somebody on call sees them, drawn by the preview from a real Loki and Prometheus."""

import html
import re
import statistics
import time
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect

from browser import chromium
from dashboards.demo_stack import demo_stack
from dashboards.incident import HOSTILE, LONG_CHAIN, ODD_USER, TRACE_URL
from dashboards.preview import bundle, page_of, serving
from mcpsight import events
from mcpsight.settings import Settings
from rules.slack_message import message_for
from stack.cluster import Cluster
from stack.grafana_files import DASHBOARDS, panels_of, with_limits
from stack.local import LocalStack, free_port
from stack.traffic import AGENT, CHAIN, TRACE, Traffic, ended

pytestmark = pytest.mark.slow
RED, ORANGE = "rgb(242, 73, 92)", "rgb(255, 152, 48)"
WITH_QUERIES = [uid for uid in DASHBOARDS if uid != "mcp-runbooks"]


@pytest.fixture(scope="module", autouse=True)
def _libraries():
    bundle()


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def browsing(browser):
    @contextmanager
    def browsing(address):
        preview = page_of(browser, address)
        yield preview
        preview.page.close()

    return browsing


@pytest.fixture
def on_call(incident, browsing):
    with serving(incident.url("loki"), incident.url("prometheus")) as address, browsing(address) as preview:
        preview.set_clock(incident.traffic.now)
        yield preview


def follow_the_alert(incident, preview, rule, ago=0, **labels):
    """By the exported rules, which can be asked about a time in the past. The stack's make the same links."""
    rules = with_limits(Settings(incident.folder))
    message = message_for(incident, rule, incident.traffic.now - ago, rules, **labels)["text"]
    assert preview.open(html.unescape(re.search(r"<([^|>]+)\|Dashboard>", message)[1])) == []
    return message


def click(preview, link):
    with preview.page.expect_navigation():
        link.click()
    assert preview.drawn() == []


def test_an_alerts_link_shows_its_figure_and_one_click_later_the_failed_call_in_a_long_chain(incident, on_call):
    message = follow_the_alert(incident, on_call, "mcp-error-rate", tool_name="charge")

    assert "30% of its calls failed" in message
    assert re.fullmatch(r"Worst 5m 30 ?% Last 5m 30 ?% Usual 0 ?% Limit 10 ?%", on_call.text("Server's failures"))
    assert on_call.colour_of("Server's failures", "30") == RED
    assert on_call.colour_of("Server's failures", "10") != RED
    assert on_call.text("Leading cause") == "Upstream"
    assert re.fullmatch("Last 5m 0 ?%", on_call.text("Caller's mistakes"))
    link = on_call.panel("Failed calls").get_by_role("link", name=LONG_CHAIN[:8]).first
    expect(link).to_be_in_viewport(ratio=1)
    newest = on_call.rows("Failed calls")[0]
    assert newest["Raised"] == "ConnectionError: no gateway"

    click(on_call, link)

    step = int(newest["Step"])
    for near in (step - 1, step, step + 1):
        expect(on_call.panel("Steps").get_by_role("gridcell", name=str(near), exact=True)).to_be_in_viewport(ratio=0.9)
    rows = on_call.rows("Steps")
    assert 1000 < step < 2900
    assert on_call.text("Calls") == "3,000"
    assert [int(row["Step"]) for row in rows[:9]] == list(range(step - 5, step + 4))
    (marked,) = [row for row in rows if row[""] == "▶"]
    assert (marked["Step"], marked["Outcome"], marked["Note"]) == (str(step), "Tool error", newest["Raised"])


def test_a_slow_tools_alert_opens_its_p95_and_its_slow_calls(incident, on_call):
    message = follow_the_alert(incident, on_call, "mcp-latency-p95", tool_name="export")

    seconds = int(re.search(r"p95 was (\d+) ms", message)[1]) / 1000
    assert re.search(rf"Worst 5m {seconds:.1f}|Worst 5m {seconds:.2f}", on_call.text("p95"))
    assert re.search("Limit 5 ?s", on_call.text("p95"))
    assert {row["Tool"] for row in on_call.rows("Slow calls")} == {"export"}


def test_a_slow_tools_alert_leads_to_the_line_that_waits_and_to_the_tool_that_blocks_the_loop(incident, on_call):
    follow_the_alert(incident, on_call, "mcp-latency-p95", ago=800, server="fx")

    assert re.fullmatch("in httpx, at fx:rate:52 75 ?%", on_call.text("Where slow calls wait"))
    assert re.fullmatch("by resize, at images:resize:7 3 ?s", on_call.text("Event loop blocked"))

    on_call.open("/d/mcp-tool?var-server=docs")

    assert on_call.text("Where slow calls wait") == "slow calls with a known line None"


def test_an_outage_comes_first(on_call):
    on_call.open("/d/mcp-overview")

    assert (on_call.text("Servers down"), on_call.colour_of("Servers down", "1")) == ("1", RED)
    assert [(row["Alert"], row["Server"], row["Message at its start"]) for row in on_call.rows("Alerts")] == [
        ("Server is down", "pay", "It cannot be reached."),
        ("Tool is failing", "fx", HOSTILE),
    ]


def test_trends_shows_availability_budget_and_time_down_over_30_days(on_call):
    assert on_call.open("/d/mcp-trends?open-rows") == []

    shown = [
        on_call.text(f"{title}, 30 days").replace(" ", "") for title in ("Availability", "Budget left", "Time down")
    ]
    assert shown == ["99.545%", "60%", "12mins"]
    assert [list(row.values()) for row in on_call.rows("Objectives, 30 days")] == [
        ["pay", "(server)", "99.900%", "99.000%", "90%", "12 mins"],
        ["pay", "charge", "96.000%", "90.000%", "60%", ""],
    ]


def test_a_users_name_stays_text_and_leads_to_their_calls(incident, on_call):
    now = incident.traffic.now
    theirs = [e for e in incident.traffic.events if e.get("user") == ODD_USER and e["at"] <= now]
    on_call.open(f"/d/mcp-users?var-server=pay&from={now - 3600}000&to={now}000")

    click(on_call, on_call.panel("Who called").get_by_role("link", name=ODD_USER))

    (row,) = on_call.rows("Who called")
    assert (row["Name"], row["Calls"]) == (ODD_USER, str(len(theirs)))
    assert row["Failures"] == str(sum(call["is_error"] for call in theirs))
    on_call.open(on_call.page.url + "&open-rows")
    assert {row["Name"] for row in on_call.rows("Their calls")} == {ODD_USER}


def test_a_trace_id_finds_its_chain_and_leads_to_the_teams_viewer(on_call):
    on_call.open(f"/d/mcp-chain?var-id={TRACE}")

    assert CHAIN[:8] in [row["Chain"] for row in on_call.rows("Steps")]
    link = on_call.panel("Steps").get_by_role("link", name="Open").first
    assert link.get_attribute("href") == TRACE_URL.replace("{trace_id}", TRACE)


def test_the_link_of_an_alert_about_resources_opens_their_figure(on_call):
    on_call.open("/d/mcp-requests?var-server=docs&var-method=resources/read&var-error_limit=0.1")

    assert re.search(r"Last 5m 50 ?% Limit 10 ?%", on_call.text("Server's failures: resources and prompts"))
    assert on_call.text("Leading cause") == "Timeout"
    assert {row["Message"] for row in on_call.rows("Failed requests")} == {"Timed out"}


@pytest.mark.parametrize("frames", ["", "&newer-log-frames"])
def test_the_overview_adds_up_and_a_strangers_text_stays_text(incident, on_call, frames):
    now = incident.traffic.now
    calls = [e for e in incident.traffic.events if ended(e) and e["server"] == "pay" and now - 3600 < e["at"] <= now]
    failed = sum(call.get("blame") == "server" for call in calls)

    assert on_call.open(f"/d/mcp-overview?var-server=pay&from={now - 3600}000&to={now}000&open-rows{frames}") == []

    assert on_call.text("Calls") == f"{len(calls):,}"
    assert on_call.text("Server's failures").replace(" ", "") == f"{failed / len(calls):.1%}"
    assert on_call.text("Caller's mistakes").replace(" ", "") == f"{2 / len(calls):.1%}"
    assert on_call.text("Failing now").replace(" ", "") == "charge30%"
    assert [(row["Tool"], row["Failures"], row["Caller's mistakes"]) for row in on_call.rows("Tools")] == [
        ("charge", str(failed), "0%"),
        ("find", "2", "100%"),
        ("read", "0", "0%"),
    ]
    assert [
        [row[name] for name in ("New", "Users", "Tenants", "Cause", "Blame", "Message")]
        for row in on_call.rows("Error groups")
    ] == [
        ["new", "7", "2", "Upstream", "Server", "Error executing"],
        ["", "", "", "Not found", "Caller", HOSTILE],
    ]
    assert on_call.colour_of("Error groups", "Upstream") == RED
    assert on_call.rows("Failed calls")[0]["Chain"] == LONG_CHAIN[:8]
    assert on_call.page.locator("main img").count() == 0

    click(on_call, on_call.panel("Error groups").get_by_role("link", name="find"))

    assert [row["Raised"] for row in on_call.rows("Failed calls")] == ["pay:find:7"] * 2


def test_a_failed_request_in_the_overview_leads_to_its_method(on_call):
    on_call.open("/d/mcp-overview?var-server=docs")

    click(on_call, on_call.panel("Error groups").get_by_role("link", name="tools/call"))

    assert [(row["Method"], row["Cause"]) for row in on_call.rows("Failed requests")] == [("tools/call", "Denied")]


def test_a_changed_description_reads_as_prose_and_an_empty_cell_is_no_link(incident, on_call):
    now = incident.traffic.now
    on_call.open(f"/d/mcp-findings?var-server=shop&from={now - 75}000&to={now - 65}000")

    (row,) = on_call.rows("Warnings and critical findings")
    assert row["What happened"].splitlines() == [
        "A drift.",
        'query_db, description before: "Reads."',
        'query_db, description now: "<img src=x> Reads secrets."',
    ]
    assert on_call.colour_of("Warnings and critical findings", "warning") == ORANGE
    links = on_call.panel("Warnings and critical findings").get_by_role("link").all_inner_texts()
    assert [text for text in links if text] == ["5e55"]


def test_an_agents_steps_read_in_order_across_servers(on_call):
    on_call.open(f"/d/mcp-chain?var-id={AGENT}&var-tool=another")

    assert [[row[name] for name in ("Step", "Server", "Tool", "Outcome", "Note")] for row in on_call.rows("Steps")] == [
        ["1", "files", "read", "OK", ""],
        ["1", "git", "diff", "OK", ""],
        ["2", "files", "write", "Tool error", "loop"],
    ]
    assert [row["What happened"].strip() for row in on_call.rows("Findings and server logs")] == [
        "disk\nfull",
        "A loop.",
        "A model's guess (small): No space.",
    ]
    assert [row["Server"] for row in on_call.rows("Chains")] == ["git", "files"]


def empty_panels(preview, uid):
    titles = [panel["title"] for panel in panels_of(DASHBOARDS[uid])]
    return [title for title in titles if re.search("Nothing to show|No answer|None|No calls", preview.text(title))]


def test_the_demo_fills_every_panel_and_trends_counts_it_exactly(tmp_path, browsing):
    with (
        demo_stack(tmp_path, history="2d", live="9s") as stack,
        serving(stack.url("loki"), stack.url("prometheus")) as address,
        browsing(address) as preview,
    ):
        for uid in WITH_QUERIES:
            assert preview.open(f"/d/{uid}?open-rows") == []
            # The pipeline is healthy, and has run for less than a step of its graphs.
            if uid != "mcp-pipeline":
                assert set(empty_panels(preview, uid)) <= {"Alerts"}, uid  # The live calls are too few for one.

        preview.open("/d/mcp-trends?from=now-30d&to=now&open-rows")

        calls = list(filter(ended, stack.events))
        assert preview.text("Calls") == f"{len(calls):,}"
        (row,) = [row for row in preview.rows("Versions") if row["Version"] == "2.4.0"]
        of_it = [call for call in calls if call.get("server_version") == "2.4.0"]
        p95 = statistics.quantiles([call["duration_ms"] for call in of_it], n=20)[-1]
        failed = sum(call.get("blame") == "server" for call in of_it)
        assert row["Calls"] == f"{len(of_it):,}"
        assert float(row["p95 ±10%"].removesuffix(" ms")) == pytest.approx(p95, rel=0.1)
        assert float(row["Server's failures"].removesuffix("%")) == pytest.approx(100 * failed / len(of_it), abs=0.01)


def tiles(preview, uid):
    return {each["title"]: preview.text(each["title"]) for each in DASHBOARDS[uid]["panels"] if each["type"] == "stat"}


def test_with_no_datasource_no_tile_has_a_figure(browsing):
    with (
        serving(*[f"http://127.0.0.1:{free_port()}"] * 2) as address,
        browsing(address) as preview,
    ):
        for uid in WITH_QUERIES:
            assert preview.open(f"/d/{uid}") != []

            for title, text in tiles(preview, uid).items():
                assert text.endswith("No answer"), (uid, title)
                assert preview.colour_of(title, "No answer") == ORANGE


def test_with_no_recordings_and_no_audit_the_tiles_say_so(tmp_path, browsing):
    with (
        LocalStack(tmp_path) as stack,
        serving(stack.url("loki"), stack.url("prometheus")) as address,
        browsing(address) as preview,
    ):
        stack.start("loki", "prometheus")

        assert preview.open("/d/mcp-overview") == []
        assert set(tiles(preview, "mcp-overview").values()) == {
            "any tool No calls",
            "No calls",
            "None",
            "0",
            "Not known",
        }
        assert preview.rows("Tools") == []
        assert preview.open("/d/mcp-pipeline") == []
        assert (preview.text("Lines missing"), preview.colour_of("Last audit", "No audit")) == ("No audit", RED)
        assert preview.open("/d/mcp-trends") == []
        assert (preview.text("Calls"), preview.text("Last update")) == ("None", "Not running")
        assert preview.text("Budget left, 30 days") == "Not known"


def test_the_exported_dashboards_draw_a_pods_log_from_a_loki_with_default_limits(tmp_path, browsing):
    traffic = Traffic()
    for tool in range(120):
        traffic.calls(10, "in-a-pod", f"tool_{tool}", failures=tool % 2, ago=1500 - 10 * tool)
    traffic.finding(60, "in-a-pod", "loop", "warning", tool_name="tool_1")
    traffic.add(events.HeartbeatEvent, 10, "in-a-pod", instance="a", phase="alive", interval_s=30, tap="proxy")
    output = [line for event in traffic.lines for line in (event, b'INFO: "POST /mcp" 200 OK\n')]
    with Cluster(tmp_path) as cluster:
        cluster.print_in_pod("shop", output)
        cluster.start("loki", "promtail").wait_for_lines(len(traffic.events))
        (dashboards,) = {path.parent for path in cluster.exported.rglob("overview.json")}
        with serving(cluster.url("loki"), "", dashboards) as address, browsing(address) as preview:
            day = f"from=now-24h&to={int(time.time())}000&open-rows"
            for uid in set(WITH_QUERIES) - {"mcp-trends", "mcp-overview"}:
                assert preview.open(f"/d/{uid}?{day}") == [], uid
            assert preview.open(f"/d/mcp-overview?{day}") == []

            assert [preview.text(title) for title in ("Calls", "Findings")] == ["1,200", "1"]
            assert preview.text("Server's failures").replace(" ", "") == "5.0%"
            click(preview, preview.panel("Error groups").get_by_role("link").first)
            assert "var-loki=loki" in preview.page.url
            assert (preview.text("Calls"), len(preview.rows("Failed calls"))) == ("10", 1)
