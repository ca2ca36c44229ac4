"""Every link that names a call opens that very call, in chains of mixed failures that real taps recorded."""

import html
import re
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import anyio
import pytest
import requests

from browser import dashboard
from programs import MCPSIGHT, free_port, recorded, serving, until
from sdk_client import connect, outcome_of

pytestmark = pytest.mark.slow

SERVER = [sys.executable, str(Path(__file__).with_name("stock_server.py"))]
# The first failure of each chain is none of those that advice and regressions are about.
CALLS = [{"item": -1}]
for number in range(24):
    CALLS += [{"item": number, "quantity": "two"}] * (number % 4 == 2) + [{"item": number, "quantity": 2}]
LINKS = """links => links.map(link => ({
    href: link.href, text: link.title || link.innerText, around: link.closest("tr, .card, .line, details").textContent,
    kind: link.closest(".card")?.classList[1], line: link.parentElement.textContent,
    title: link.closest(".card")?.querySelector("h3")?.innerText,
}))"""


async def call_everything(target):
    async with connect(target, "legacy") as client:
        for arguments in CALLS:
            await outcome_of(client, "check_stock", arguments)


def record(tap, home):
    for version in "12":
        if tap == "wrap":
            anyio.run(call_everything, [MCPSIGHT, "wrap", "--name", "wrapped", "--", *SERVER, version])
        elif tap == "instrument":
            anyio.run(call_everything, [*SERVER, version, "instrument"])
        else:
            port, listen = free_port(), free_port()
            proxy = [MCPSIGHT, "proxy", "--name", "proxied", "--listen", f"127.0.0.1:{listen}"]
            proxy += ["--target", f"http://127.0.0.1:{port}/mcp"]
            with (
                serving([*SERVER, version, str(port)], port),
                serving(proxy, listen) as url,
            ):
                anyio.run(call_everything, f"{url}/mcp")
    until(lambda: len(recorded(home).ends()) == 2 * len(CALLS))


def opened(session, href):
    """The span of the call that the page shows in detail."""
    answer = session.get(href)
    assert answer.status_code == 200, href
    return html.unescape(re.search(r'id="span">([^<]*)<', answer.text)[1])


@pytest.mark.parametrize("tap", ["wrap", "instrument", "proxy"])
def test_every_link_to_a_call_opens_the_call_that_its_text_is_about(tap, home, visit):
    with ThreadPoolExecutor() as elsewhere:  # The browser's driver has this thread's event loop.
        elsewhere.submit(record, tap, home).result()
    ends = recorded(home).ends()
    by_span = {end["span_id"]: end for end in ends}
    with dashboard(home) as url, requests.Session() as session:
        session.get(url)
        page, links = visit(url), {}
        views = ["overview", "errors", "findings", "tools", "advice", "calls", "timeline", "compare", "events"]
        views += ["tool&tool=check_stock", "calls&page=2", "calls&sort=slowest", f"chain&chain={ends[-1]['chain_id']}"]
        for view in views:
            page.goto(f"{url}&view={view}")
            found = page.locator("main :is(tr, .card, .line, details) a[href*='view=chain'], a.line").evaluate_all(
                LINKS
            )
            links |= {(link["href"], link["text"], link["around"]): link for link in found}
        spans = {href: opened(session, href) for href, _, _ in links}

    checked = Counter()
    for link in links.values():
        if "The chain" in link["text"] or "values=1" in link["href"]:
            continue
        assert parse_qs(urlsplit(link["href"]).query)["span"] == [spans[link["href"]]]
        call = by_span[spans[link["href"]]]
        message = call.get("error_message", "")
        if link["text"] == "Open the slowest call":
            assert call["duration_ms"] == max(ends.values("duration_ms"))
        elif link["text"] == "Latest call":
            assert link["title"] in message or link["title"].partition(":")[0] in call["invalid_fields"]
            assert call is ends.where(error_group=call["error_group"])[-1]
        elif link["kind"] == "advice" and "wrong type" in link["title"]:
            assert call["error_type"] == "invalid_arguments"
            checked["argument"] += 1
        elif link["kind"] == "regression":
            assert (call["server_version"], call["cause"]) == ("2", "upstream")
        elif link["text"] == "An example" and not link["kind"]:
            assert message.rpartition(": ")[2] in link["line"]
        elif link["kind"] == "finding" and "Large reply" in link["title"]:
            assert call["content_length"] > 100_000
        checked[link["kind"] or link["text"]] += 1
    assert {"argument", "regression", "error", "finding", "Open the slowest call", "An example"} <= set(checked)
    assert set(spans.values()) == set(by_span)
