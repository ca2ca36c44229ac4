"""The Slack template, rendered by Alertmanager's own tool, and the sink that stands in for Slack."""

import re
import sys
from functools import partial

import pytest

from rules import slack_message
from rules.slack_message import links
from stack.grafana_files import DASHBOARDS, RULES
from stack.local import COMPOSE, http

pytestmark = pytest.mark.slow
STARTED_MS = 1_767_268_800_000


def alert(uid="mcp-error-rate", status="firing", annotations=None, **labels):
    rule = RULES[uid]
    return {
        "status": status,
        "labels": {"alertname": rule["title"]} | rule["labels"] | labels,
        "annotations": {name: text for name, text in rule["annotations"].items() if "{{" not in text}
        | {"summary": "40% of calls failed."}
        | (annotations or {}),
        "startsAt": "2026-01-01T12:00:00Z",
        "endsAt": "2026-01-01T12:10:00Z" if status == "resolved" else "0001-01-01T00:00:00Z",
    }


@pytest.fixture
def render(tmp_path):
    return partial(slack_message.render, tmp_path)


def test_a_message_says_what_where_and_how_much(render):
    assert render(alert(server="shop", tool_name="query_db", annotations={"window": "5m"})) == {
        "title": "1 firing on shop",
        "text": "*Tool is failing: `query_db`*\n"
        "40% of calls failed.\n"
        f"<http://localhost:3000/d/mcp-tool?from={STARTED_MS - 3_600_000}&amp;to=now"
        "&amp;var-server=shop&amp;var-tool=query_db&amp;var-window=5m|Dashboard>"
        f" · <http://localhost:3000/d/mcp-runbooks?viewPanel={RULES['mcp-error-rate']['annotations']['runbook_panel']}|Runbook>\n",
    }


def test_under_grafanas_default_grouping_the_title_still_names_the_server(render):
    shop, billing = alert(server="shop"), alert(server="billing")

    assert render(shop, group_by="alertname")["title"] == "1 firing on shop"
    assert render(shop, billing, group_by="alertname")["title"] == "2 firing on several servers"


def test_links_lead_to_the_trace_and_choose_the_exports_datasource(render):
    found = links(render(alert(annotations={"trace": "https://traces.example.org/t?id=1&a=2", "loki": "logs"}))["text"])

    assert found["Trace"] == ("/t", {"id": ["1"], "a": ["2"]})
    assert found["Dashboard"][1]["var-loki"] == ["logs"]
    assert "Trace" not in render(alert(annotations={"trace": "!channel"}))["text"]


def test_a_findings_link_opens_before_the_calls_that_led_to_it(render):
    _, query = links(render(alert("mcp-crash", server="shop", at="1767260123"))["text"])["Dashboard"]

    assert query["from"] == ["1767260000000"]


def test_a_resolved_message_repeats_no_stale_figure(render):
    message = render(alert(status="resolved", server="shop", tool_name="query_db"))

    assert message["title"] == "Resolved on shop"
    assert message["text"].startswith("Resolved: Tool is failing: `query_db` · <")
    assert "40%" not in message["text"]
    assert links(message["text"])["Dashboard"][1]["to"] == [str(STARTED_MS + 600_000)]


@pytest.mark.parametrize("status", ["firing", "resolved"])
@pytest.mark.parametrize("name", ["<!channel>", "<http://example.com|a> & b+c", "`*x*\n\x1b[2J\u202e"])
def test_names_stay_text(render, status, name):
    message = render(alert(status=status, server=name, tool_name=name, annotations={"summary": name}))

    outside_our_links = re.sub(r"<http://localhost:3000/[\w/?=&;%.~-]+\|\w+>", "", "".join(message.values()))
    assert not re.search("[<>\x1b\u202e]", outside_our_links)
    assert outside_our_links.count("`") == 2
    query = links(message["text"])["Dashboard"][1]
    assert query["var-server"] == query["var-tool"] == [name]


def test_a_failed_querys_text_is_not_shown(render):
    failed = {"Error": "dial tcp: secret"}
    message = render(
        alert("mcp-pipeline-down", alertname="DatasourceError", rulename="Pipeline is down", annotations=failed)
    )

    assert message["title"] == "1 firing in mcpsight's pipeline"
    assert message["text"].startswith("*Pipeline is down*\nGrafana cannot query Prometheus.\n")
    assert "secret" not in message["text"]


def test_many_alerts_make_one_short_message(render):
    message = render(*(alert(server="shop", tool_name=f"tool_{n}") for n in range(40)))

    assert message["title"] == "40 firing on shop"
    assert message["text"].count("Tool is failing") == 10
    assert "All 40 alerts" in links(message["text"])


@pytest.mark.parametrize("uid", RULES)
def test_each_alert_links_to_a_dashboard_and_its_own_runbook(render, uid):
    found = links(render(alert(uid))["text"])

    assert found["Dashboard"][0].removeprefix("/d/") in DASHBOARDS
    path, query = found["Runbook"]
    panels = {str(panel["id"]): panel for panel in DASHBOARDS[path.removeprefix("/d/")]["panels"]}
    runbook = panels[query["viewPanel"][0]]["options"]["content"]
    assert runbook.startswith(f"`{uid}`, {RULES[uid]['labels']['severity']}:")


def test_the_sink_answers_like_slack_and_prints_plain_text(stack):
    command = [sys.executable, *map(stack.localized, COMPOSE["services"]["alert-sink"]["command"][1:])]
    stack.spawn("alert-sink", command, stack.url("alert-sink"))
    message = {"title": "1 firing on &lt;!channel&gt;\x1b[2J", "text": "<http://g/d?a=1&amp;b=2|Dashboard>"}

    refused = [http("POST", stack.url("alert-sink"), data=body) for body in (b"", b"\xff", b'{"text": 1}')]
    answer = http("POST", stack.url("alert-sink"), json={"username": "Grafana", "attachments": [message]})

    assert [each.status_code for each in refused] == [400, 400, 400]
    assert (answer.status_code, answer.text, answer.headers["Content-Type"]) == (200, "ok", "text/plain")
    assert stack.healthcheck("alert-sink") == 0
    sink = stack.running["alert-sink"]
    stack.stop("alert-sink")
    assert sink.returncode == 0
    assert stack.output("alert-sink") == "1 firing on <!channel>\\x1b[2J | Dashboard: http://g/d?a=1&b=2\n"
