"""A call's real values: its own, in the transcript's words, and readable."""

import html
import json
import re
import sys
import time

import pytest
import requests
from playwright.sync_api import expect

from browser import dashboard
from programs import MCPSIGHT, invoke, recorded, until
from real_clients import CLIENTS, run_client
from recordings import Session
from transcripts import ClaudeCode, Codex

pytestmark = pytest.mark.slow

COUNTING_SERVER = """
import itertools, os
from mcp.server.mcpserver import MCPServer
server, numbers = MCPServer("notes"), itertools.count(1)

@server.tool(structured_output=False)
def next_ticket(queue: str) -> str:
    "Draws a ticket."
    return f"ticket number {next(numbers)}"

@server.tool()
def crash() -> str:
    "Ends the server."
    os._exit(1)

server.run()
"""


def result_shown(url, call):
    page = requests.get(f"{url}&view=chain&chain={call['chain_id']}&span={call['span_id']}&values=1").text
    return html.unescape(re.search(r'id="result">.*?<pre>(.*?)</pre>', page, re.DOTALL)[1])


@pytest.mark.parametrize("client", CLIENTS)
def test_each_repeat_gets_its_own_result_and_a_lost_connection_the_clients_words(client, user, home):
    wrapped = [MCPSIGHT, "wrap", "--name", "notes", "--home", home, "--", sys.executable, "-c", COUNTING_SERVER]
    draw = [("next_ticket", {"queue": "a"})]
    run_client(client, user, wrapped, [draw, draw, draw, [("crash", {})]], ["next_ticket", "crash"])
    until(lambda: len(recorded(home).ends()) >= 4)
    for file in home.glob("logs/*.jsonl"):  # As for a client that sends no id.
        file.write_text(re.sub(r',"client_call_id":"[^"]*"', "", file.read_text()))
    *draws, crash = recorded(home).ends()[:4]

    with dashboard(home) as url:
        assert [result_shown(url, call) for call in draws] == [f"ticket number {number}" for number in (1, 2, 3)]
        assert re.search("(Connection|Transport) closed", result_shown(url, crash))


def test_a_failure_that_the_client_wrote_is_shown_in_its_words(user, home):
    words = {"ask": 'MCP server "notes" is not connected', "other": "Error: No such tool available: mcp__notes__other"}
    claude = ClaudeCode(user, start=time.time() - 500).prompt()
    for name, text in words.items():
        claude.call(name, {}, text, is_error=True)
    claude.save()
    words["send"] = "tool call error: tool call failed for `notes/send`: Transport closed"
    Codex(user, start=time.time() - 400).prompt().call("send", {}, error=words["send"]).save()
    invoke("import", "--home", home)

    with dashboard(home) as url:
        assert {call["tool_name"]: result_shown(url, call) for call in recorded(home).ends()} == words


def test_json_inside_a_results_text_is_laid_out_and_can_be_copied_and_expanded(home, visit):
    session = Session(home, capture="full")
    session.call("find").returns(json.dumps({"city": "서울", "rows": [1]}))
    session.save()
    with dashboard(home) as url:
        page = visit(f"{url}&view=chain&chain={session.chain_id}", permissions=["clipboard-read", "clipboard-write"])
        result, laid_out = page.locator("#result"), '{\n  "city": "서울",\n  "rows": [\n    1\n  ]\n}'
        assert result.locator("pre").inner_text() == laid_out
        result.get_by_text("Copy").click()
        expect(result.get_by_text("Copied")).to_be_visible()
        assert page.evaluate("navigator.clipboard.readText()") == laid_out

        result.get_by_text("Expand").click()
        session.calls(1).save()
        expect(page.locator(".line")).to_have_count(2)
        assert result.locator("pre").bounding_box()["width"] > 1200
