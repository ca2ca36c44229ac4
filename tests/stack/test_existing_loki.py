"""The exported files on real programs: pod logs into a Loki with default limits, and from a failing tool to Slack."""

import json
import sys
import time
from collections import Counter
from itertools import zip_longest

import pytest
import yaml

from programs import MCPSIGHT
from services import service
from stack.cluster import GRAFANA_URL, Cluster, as_cri, as_docker
from stack.local import eventually, http, key, run
from stack.traffic import DAY, ODD_SERVER, Traffic

pytestmark = pytest.mark.slow
OTHER_OUTPUT = [
    b"INFO:     Uvicorn running on http://0.0.0.0:8000",
    b"",
    b"\xff\xfe not text",
    b"Traceback (most recent call last): " + b"x" * 200_000,
    b'{"timestamp": "2026-01-01T00:00:00Z", "event": "call", "direction": "error", "server": "another logger"}',
    b'{"v":0,"timestamp":"2026-01-01T00:00:00Z","event":"started"}',
    b'{"msg":"quoting","data":{"event":"call","v":1,"timestamp":"2026-01-01T00:00:00Z","server":"quoted"}}',
    b'{"event":"call","v":1,"timestamp":"2026-01-01T00:00:00Z","server":"torn","direc',
]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster.start("loki", "promtail")


@pytest.mark.parametrize("runtime", [as_cri, as_docker])
def test_events_among_a_pods_other_output_are_counted_exactly(cluster, runtime, tmp_path):
    traffic = Traffic()
    servers = (runtime.__name__, ODD_SERVER + runtime.__name__)
    for n in range(120):
        traffic.calls(10, servers[n % 2], f"tool_{n}", failures=n % 3)
    for size in (16_000, 40_000, 200_000):
        traffic.call(100, servers[0], "long", "tool_error", arguments={"text": "ab " * (size // 3)})
    traffic.finding(50, servers[0], "crash", "critical")
    traffic.write(tmp_path)
    lines = [line for path in sorted(tmp_path.iterdir()) for line in path.read_bytes().splitlines()]
    lines[0] = b"Loading... " + lines[0]

    for pod in (0, 1):
        records = []
        for n, line in enumerate(lines[pod::2]):
            other = OTHER_OUTPUT[n % len(OTHER_OUTPUT)] if n < 50 or len(line) > 16_000 else b"tick"
            # The parts of a long line on stdout take turns with those of one on stderr.
            records += [part for pair in zip_longest(runtime(line), runtime(other, "stderr")) for part in pair if part]
            records += runtime(other)
        cluster.pod_log(f"{runtime.__name__}-{pod}").write_bytes(b"".join(records))

    names = ("server", "event", "direction", "tool_name")
    expected = Counter(key(host="node-1", **{name: e.get(name, "") for name in names}) for e in traffic.events)
    lines = f'{{job="mcp_debug", filename=~".*{runtime.__name__}.*"}}'

    def exact():
        assert cluster.logql(f"sum by (host, {', '.join(names)}) (count_over_time({lines} [1h]))") == expected

    eventually(exact)
    rows = cluster.logql_range(f'{lines} | tool_name="long"', traffic.now - 200, traffic.now)
    whole = [json.loads(line) for stream in rows for _, line in stream["values"]]
    assert sorted(e["span_id"] for e in whole) == sorted(
        e["span_id"] for e in traffic.events if e.get("tool_name") == "long"
    )


def test_every_rule_runs_within_the_default_limits(cluster):
    groups = yaml.safe_load((cluster.exported / "loki/mcpsight-rules.yaml").read_text())["groups"]

    found = {rule["alert"]: cluster.logql(rule["expr"]) for group in groups for rule in group["rules"]}

    assert len(found) == 4
    assert len(found["Server crashed"]) == 2


def test_with_the_exported_limits_old_and_imported_files_arrive(tmp_path):
    with Cluster(tmp_path) as cluster:
        traffic = Traffic()
        midnight = traffic.now % DAY + 10 * DAY
        traffic.call(midnight - 23 * 3600, "late", "tool")
        traffic.call(midnight - 60, "late", "tool")
        traffic.write(cluster.logs / "host")
        cluster.start_loki(settings=yaml.safe_load((cluster.exported / "loki/limits.yaml").read_text()))
        cluster.start_promtail("files")

        eventually(lambda: cluster.promtail_metric("promtail_sent_entries_total") == 4)
        assert "loki_discarded_samples_total" not in http("GET", cluster.url("loki") + "/metrics").text


SERVER = """
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    failed = request["params"]["arguments"]["fail"]
    text = "503 Service Unavailable from the bank of Anna Secret" if failed else "charged"
    result = {"content": [{"type": "text", "text": text}], "isError": failed}
    print("handling a call", file=sys.stderr, flush=True)
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""


def call_in_a_pod(cluster, failing, fine):
    """A real server under `wrap`, whose stderr becomes the pod's log."""
    arguments = [{"fail": n < failing, "order": f"{time.time()}-{n}"} for n in range(failing + fine)]
    requests = [
        {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": {"name": "charge_card", "arguments": each}}
        for n, each in enumerate(arguments)
    ]
    flags = ["--name", "billing", "--output", "stderr", "--home", cluster.folder / "home", "--loop-count", "1000"]
    sent = "".join(json.dumps(request) + "\n" for request in requests)
    done = run(MCPSIGHT, "wrap", *flags, "--", sys.executable, "-c", SERVER, input=sent)
    assert len(done.stdout.splitlines()) == len(requests), done.stderr
    cluster.print_in_pod("billing", done.stderr.encode().splitlines())


def test_a_failing_tool_sends_one_message_to_slack_and_then_one_that_it_is_resolved(tmp_path):
    with Cluster(tmp_path) as cluster, service() as slack:
        slack.answers.append((500, {}, b"rollup_error"))  # One refused delivery must not lose it.
        cluster.start_alertmanager(slack.url)
        cluster.start("loki_with_ruler", "promtail")

        call_in_a_pod(cluster, failing=4, fine=8)
        eventually(lambda: slack.accepted != [])
        call_in_a_pod(cluster, failing=0, fine=60)
        eventually(lambda: len(slack.accepted) > 1)

        firing, resolved = (json.loads(request.body)["attachments"][0] for request in slack.accepted)
        assert (firing["title"], resolved["title"]) == ("1 firing on billing", "Resolved on billing")
        for part in ("Tool is failing: `charge_card`", "33.33%", "var-loki=loki", f"<{GRAFANA_URL}d/mcp-tool?"):
            assert part in firing["text"]
        assert "Resolved: Tool is failing: `charge_card`" in resolved["text"]
        assert not any(b"Anna" in request.body for request in slack.tried)
        states = http("GET", cluster.url("loki") + "/prometheus/api/v1/rules").json()["data"]["groups"]
        assert {rule["health"] for group in states for rule in group["rules"]} == {"ok"}
