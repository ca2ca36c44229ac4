"""Every query in docs/logql.md, on a real Loki."""

import json
import re

import pytest

from stack.local import ROOT, key
from stack.traffic import CHAIN, ODD_SERVER

pytestmark = pytest.mark.slow
RECIPES = dict(
    re.findall(
        r"^### (.*)\n[^`#]*(?:`[^`\n]+`[^`#]*)*```logql\n((?s:.*?))\n```", (ROOT / "docs/logql.md").read_text(), re.M
    )
)


def shop(**values):
    return {key(server="shop", tool_name=tool): value for tool, value in values.items()}


LINES = {
    "One tool's failures": lambda event: event.get("tool_name") == "query_db" and event.get("is_error"),
    "One chain": lambda event: event.get("chain_id") == CHAIN,
    "Calls slower than 5 seconds": lambda event: "direction" in event and event.get("duration_ms", 0) > 5000,
    "One user's failures": lambda event: event.get("user") == "ann" and event["is_error"],
    "Warnings": lambda event: event.get("severity") in ("warning", "critical"),
}
FIGURES = {
    "Calls by tool": shop(
        query_db=40, search_docs=40, at_the_limit=20, rarely_used=9, export=12, ask_user=12, _other=3
    ),
    "Error rate by tool": shop(query_db=0.25, search_docs=0.025, at_the_limit=0.1, rarely_used=1, _other=1)
    | {key(server=ODD_SERVER, tool_name="query_db"): 0.5}
    | {key(server="pay", tool_name="charge"): 0.3, key(server="post", tool_name="ship"): 1},
    "p95 of one tool": {key(tool_name="export"): pytest.approx(7350, abs=350)},
    "Why calls fail": {
        key(cause="upstream", blame="server"): 32,
        key(cause="not_found", blame="caller"): 2,
    },
    "The names behind `_other`": {key(name="<!channel>"): 3},
}


def test_every_recipe_has_a_truth():
    assert RECIPES.keys() == LINES.keys() | FIGURES.keys()
    assert len(RECIPES) == (ROOT / "docs/logql.md").read_text().count("```logql")


@pytest.mark.parametrize("title", LINES)
def test_a_recipe_finds_its_lines(incident, title):
    start = incident.traffic.now - 3600
    streams = incident.logql_range(RECIPES[title], start, incident.traffic.now, limit=5000)

    found = sorted(json.loads(line)["timestamp"] for stream in streams for _, line in stream["values"])
    assert found == sorted(
        event["timestamp"]
        for event in incident.traffic.events
        if start < event["at"] < start + 3600 and LINES[title](event)
    )
    assert found


@pytest.mark.parametrize("title", FIGURES)
def test_a_recipe_gives_its_figures(incident, title):
    assert incident.logql(RECIPES[title], incident.traffic.now) == FIGURES[title]
