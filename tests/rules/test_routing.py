"""The routing of slack.yaml on a real Alertmanager, whose pipeline Grafana embeds, with its times cut short."""

import json
import time

import pytest

from mcpsight.events import Moment
from mcpsight.setting_values import parse_duration
from programs import until
from rules.slack_message import SLACK
from services import service
from stack.grafana_files import RULES
from stack.local import Processes, free_port, http, program, run

pytestmark = [pytest.mark.slow, pytest.mark.posix]
FASTER = 15
SHORT_ALERT = 300 / FASTER


def route(tree):
    """Grafana's tree is Alertmanager's, with matchers as triples."""
    times = {
        name: f"{parse_duration(tree[name]) * 1000 / FASTER:.0f}ms"
        for name in tree
        if "interval" in name or "wait" in name
    }
    matchers = ["".join(matcher) for matcher in tree.get("object_matchers", [])]
    kept = {name: tree[name] for name in ("receiver", "group_by") if name in tree}
    return kept | times | {"matchers": matchers, "routes": [route(each) for each in tree.get("routes", [])]}


def configure(folder, webhook):
    (folder / "mcp.tmpl").write_text(SLACK["templates"][0]["template"])
    receivers = [
        {
            "name": point["name"],
            "slack_configs": [
                {"api_url": webhook, "send_resolved": not each.get("disableResolveMessage")}
                | {part: each["settings"][part] for part in ("title", "text")}
                for each in point["receivers"]
            ],
        }
        for point in SLACK["contactPoints"]
    ]
    config = {"route": route(SLACK["policies"][0]), "receivers": receivers, "templates": ["mcp.tmpl"]}
    (folder / "routes.json").write_text(json.dumps(config))


@pytest.mark.parametrize(
    ("uid", "receiver"),
    [
        ("mcp-error-rate", "slack"),
        ("mcp-server-down", "slack-critical"),
        ("mcp-loop", "slack-event"),
        ("mcp-crash", "slack-critical-event"),
    ],
)
def test_alerts_are_routed_by_severity_and_kind(tmp_path, uid, receiver):
    configure(tmp_path, "http://127.0.0.1/")
    labels = [f"{name}={value}" for name, value in RULES[uid]["labels"].items()]

    done = run(program("amtool"), "config", "routes", "test", "--config.file=routes.json", *labels, cwd=tmp_path)

    assert done.stdout.strip() == receiver, done.stderr


@pytest.fixture
def slack(tmp_path):
    address = f"127.0.0.1:{free_port()}"

    def fire(uid, seconds, **labels):
        labels |= {"alertname": RULES[uid]["title"], "server": "shop"} | RULES[uid]["labels"]
        alert = {"labels": labels, "endsAt": Moment(time.time() + seconds, 0).timestamp}
        assert http("POST", f"http://{address}/api/v2/alerts", json=[alert]).ok

    with service() as slack, Processes(tmp_path) as processes:
        configure(tmp_path, slack.url)
        flags = ["--config.file=routes.json", "--storage.path=data", "--cluster.listen-address="]
        command = [program("prometheus-alertmanager"), *flags, f"--web.listen-address={address}"]
        processes.spawn("alertmanager", command, f"http://{address}/-/ready")
        slack.fire = fire
        slack.said = lambda: "".join(json.loads(each.body)["attachments"][0]["text"] for each in slack.accepted)
        yield slack


def test_a_short_alert_survives_a_refused_delivery_and_another_alert_on_its_server(slack):
    slack.answers.append((429, {}, b"rate_limited"))
    slack.fire("mcp-latency-p95", SHORT_ALERT, tool_name="export")
    until(lambda: "*Tool is slow: `export`*" in slack.said())
    assert len(slack.tried) == 2

    slack.fire("mcp-error-rate", SHORT_ALERT, tool_name="query_db")

    until(lambda: "*Tool is failing: `query_db`*" in slack.said())


def test_a_further_finding_does_not_repeat_an_earlier_one(slack):
    for tool in ("first", "second"):
        slack.fire("mcp-loop", 3600 / FASTER, tool_name=tool)
        until(lambda tool=tool: f"`{tool}`" in slack.said())

    assert slack.said().count("`first`") == 1
