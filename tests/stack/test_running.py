"""Everything but Grafana, running together on real traffic: Prometheus, its panels, and verify."""

import re
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
import yaml

from mcpsight.stack.alerts.pipeline import PIPELINE
from rules.slack_message import links, message_for
from stack.fake_docker import script, verify
from stack.fake_grafana import LOADED_RULES, PASSWORD, RECEIVERS, STATES
from stack.grafana_files import RULES, alerts, interpolate, query_of, targets
from stack.http_session import Session
from stack.local import COMPOSE, LocalStack, eventually, free_port, http, key
from stack.traffic import Traffic, ended, recorded

pytestmark = pytest.mark.slow
PANELS = targets("prometheus")
QUERY_DB = [{"sql": "SELECT 1"}, {"sql": "SELECT * FROM nowhere"}, {}]


def all_up(stack, count):
    assert list(stack.promql("up").values()) == [1] * count


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with LocalStack(tmp_path_factory.mktemp("running")) as stack:
        stack.start("loki", "promtail", "audit", "prometheus")
        stack.start_server("--demo")
        stack.start("evaluator")
        eventually(lambda: all_up(stack, 5))
        stack.session = Session(stack.url("server"))
        for n in range(30):
            stack.session.call("query_db", QUERY_DB[n % 3])
            stack.session.call("search_docs", {"query": f"returns {n}"})
        stack.wait_for_lines(120, 'event="call"')
        yield stack


def panel(stack, name, seconds=60, at=None):
    return stack.promql(interpolate(PANELS[name]["expr"], seconds), time=at)


def shows(stack, name, expected):
    def check():
        assert panel(stack, name) == expected

    eventually(check)


def rule(stack, uid):
    return alerts(stack, RULES[uid])


def test_prometheus_loki_and_the_file_agree_on_the_servers_calls(running):
    calls = filter(ended, recorded(running.logs / "server"))
    in_file = Counter(key(server=e["server"], tool_name=e["tool_name"], outcome=e["outcome"]) for e in calls)
    by = "sum by (server, tool_name, outcome)"

    assert in_file[key(server="shop", tool_name="query_db", outcome="ok")] == 10
    assert in_file.total() == 60
    assert running.logql(by + ' (count_over_time({direction=~"response|error"} | json outcome [1h]))') == in_file
    eventually(lambda: running.promql(by + " (mcp_tool_calls_total)") == in_file)
    assert (
        "mcp_tool_calls_total" in http("GET", running.url("server") + "/metrics", headers={"Host": "server:8000"}).text
    )


@pytest.mark.parametrize("service", ["server", "audit", "prometheus", "evaluator"])
def test_health_checks_tell_running_from_stopped(running, stack, service):
    if service == "prometheus" and "ready" not in subprocess.getoutput("promtool help check"):
        pytest.skip("this promtool is older than `check ready`")
    assert running.healthcheck(service) == 0
    assert stack.healthcheck(service) != 0


def test_a_healthy_pipeline_sets_off_no_rule(running):
    eventually(
        lambda: [uid for uid in (*(each.id for each in PIPELINE), "mcp-server-down") if rule(running, uid)] == []
    )


def test_a_probe_leaves_only_heartbeats(running):
    eventually(lambda: running.stored('event="heartbeat", filename=~".*/evaluator/.*"') > 0)

    assert len({event["session_id"] for event in recorded(running.logs / "server") if event.get("session_id")}) == 1


def test_every_metric_that_a_rule_reads_is_really_offered(running):
    queries = " ".join(query_of(each) for each in RULES.values() if each["data"][0]["datasourceUid"] == "prometheus")
    names = set(re.findall(r"\b(?:promtail|loki|mcp|mcpsight|process)_\w+_(?:total|lines|seconds|ok)\b", queries))
    # Loki's counter of discards exists only after the first, which a test below brings about.
    wanted = names - {"loki_discarded_samples_total"}

    assert len(wanted) == 8
    eventually(lambda: all(running.promql_raw(selector) for selector in wanted))


def test_open_calls_and_sessions(running):
    with running.session.call("export_orders", {"seconds": 120}, stream=True):
        shows(running, "pipeline/Scraped servers/B", {key(): 1})
        shows(running, "pipeline/Scraped servers/A", {key(): 1})
        running.session.post("notifications/cancelled", {"requestId": next(running.session.ids) - 1})
    shows(running, "pipeline/Scraped servers/B", {key(): 0})


def test_shipping_rates_and_promtails_histogram(running):
    def scraped(count):
        def check():
            assert running.promql('sum(mcp_tool_duration_ms_count{server="known"})') == {key(): count}
            sent = running.promtail_metric("promtail_sent_entries_total")
            assert sent == running.promtail_metric("promtail_read_lines_total")
            ((at, value),) = running.promql_raw("promtail_sent_entries_total[1m]")[0]["values"][-1:]
            assert float(value) == sent
            return at

        return eventually(check)

    traffic = Traffic()
    traffic.calls(1, "known", "tool")
    traffic.write(running.logs / "host")
    start = scraped(1)
    traffic.calls(90, "known", "tool", ms=60)
    traffic.calls(10, "known", "tool", ms=600)
    traffic.write(running.logs / "host")
    end = scraped(101)

    seconds = int(end - start) + 1
    samples = running.promql_raw(f"promtail_sent_entries_total[{seconds}s]", time=end)[0]["values"]
    lines, span = float(samples[-1][1]) - float(samples[0][1]), samples[-1][0] - samples[0][0]
    assert lines >= 200
    # rate() extends the samples toward the window's edges.
    assert lines / seconds * 0.999 <= panel(running, "pipeline/Shipping/A", seconds, end)[key()] <= lines / span * 1.001
    assert panel(running, "pipeline/Shipping/B", seconds, end) == {key(): 0}
    # The 95th of 100 calls is halfway through the ten in the bucket from 500 to 1000 ms.
    p95 = panel(running, "pipeline/p95 by Promtail's histogram/A", seconds, end)[key(server="known")]
    assert p95 == pytest.approx(750, rel=0.05)


def test_the_audit_finds_nothing_wrong(running):
    def counts_every_line():
        lines = sum(len(recorded(running.logs / folder)) for folder in ("host", "server", "evaluator"))
        assert running.promql('sum(mcp_audit_lines{state="recorded"})') == {key(): lines}

    eventually(counts_every_line)
    shows(running, "pipeline/Lines missing/A", {key(): 0})
    shows(running, "pipeline/Lines counted twice/A", {key(): 0})
    now = round(time.time(), 3)
    (last,) = running.promql("mcp_audit_timestamp_seconds", time=now).values()
    assert panel(running, "pipeline/Last audit/A", at=now) == {key(): pytest.approx(now - last, abs=0.01)}


def broken(done):
    links = re.findall(r"^BROKEN +(\w+)", done.stdout, re.M)
    assert (done.returncode, done.stderr) == (1 if links else 0, "")
    return links


def test_verify_passes_and_sends_nothing_unasked(running, grafana):
    done = script(running, grafana, "verify", "--wait", "60")

    assert broken(done) == []
    links = ["files", "promtail", "loki", "counts", "prometheus", "thresholds", "evaluator"]
    links += ["grafana", "datasources", "dashboards", "rules"]
    assert re.findall(r"^ok +(\w+)", done.stdout, re.M) == links
    assert grafana.posted == []


def test_verify_sends_one_test_message_to_each_channel(running, grafana):
    assert broken(verify(running, grafana, "--slack")) == []
    assert [body["integration"]["uid"] for body in grafana.posted] == ["mcp-slack", "mcp-slack-critical"]


WEBHOOK_ERROR = {"status": "failure", "error": 'Post "https://hooks.slack.com/services/T0/B0/hidden": EOF\x1b[2J'}
FIRST_STATE = (STATES, "data", "groups", 0, "rules", 0)


@pytest.mark.parametrize(
    ("path", "value", "link", "advice"),
    [
        (("/api/datasources/uid/loki/health", "status"), "ERROR", "datasources", "cannot query loki"),
        (("/api/search", 0, "uid"), "other", "dashboards", "chain.json"),
        (("/api/search",), {"unexpected": 1}, "dashboards", "unknown form"),
        ((LOADED_RULES, 1, "data", 0, "model", "expr"), "old", "rules", "docker compose restart grafana"),
        ((*FIRST_STATE, "alerts", 0, "state"), "Normal (Error, KeepLast)", "rules", ": its query fails"),
        ((*FIRST_STATE, "lastEvaluation"), "0001-01-01T00:00:00Z", "rules", "not evaluated yet"),
        ((f"{RECEIVERS}/c2xhY2s/test",), WEBHOOK_ERROR, "slack", "Check the webhook's URL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_verify_names_the_broken_link_in_grafana(running, grafana, path, value, link, advice):
    parent = grafana.answers
    for name in path[:-1]:
        parent = parent[name]
    parent[path[-1]] = value

    done = verify(running, grafana, "--slack")

    assert broken(done) == [link]
    assert advice in done.stdout
    assert not re.search("hidden|\x1b", done.stdout)


@pytest.mark.parametrize(("variable", "links"), [("stale", ["grafana"]), (PASSWORD, [])])
def test_verify_takes_a_changed_password_from_the_environment(running, grafana, monkeypatch, variable, links):
    monkeypatch.setenv("GRAFANA_ADMIN_PASSWORD", variable)

    assert broken(verify(running, grafana, "--password-file=absent")) == links


@pytest.mark.parametrize(("flags", "links"), [([], []), (["--password-file=absent"], ["grafana"])])
def test_verify_tries_a_wrong_password_once_since_grafana_locks_the_account(
    running, grafana, monkeypatch, flags, links
):
    monkeypatch.setenv("GRAFANA_ADMIN_PASSWORD", "stale")

    assert broken(verify(running, grafana, "--slack", "--wait=20", *flags)) == links
    assert grafana.wrong_passwords == 1


def test_verify_names_each_service_that_does_not_answer(stack, grafana):
    done = verify(stack, grafana, f"--grafana=http://127.0.0.1:{free_port()}")

    assert broken(done) == ["promtail", "loki", "prometheus", "evaluator", "grafana"]
    assert "docker compose logs loki" in done.stdout


# From here on, the tests break the stack.


def test_a_server_that_is_down_shows_under_its_address(running, grafana):
    address = f"127.0.0.1:{free_port()}"
    (running.folder / "etc/prometheus/targets/servers.yaml").write_text(yaml.safe_dump([{"targets": [address]}]))
    down = key(job="mcp-servers", instance=address, server=address)

    shows(running, "pipeline/Targets down/A", {key(): 1})

    assert {labels for labels, value in panel(running, "pipeline/Targets/A").items() if value} == {down}
    assert broken(verify(running, grafana)) == ["prometheus"]


def test_lines_that_loki_refuses_show_and_alert(running):
    traffic = Traffic()
    traffic.calls(2, "fast clock", "tool", ago=-7200)
    traffic.write(running.logs / "host")

    shows(running, "pipeline/Discarded lines/A", {key(reason="too_far_in_future"): 4})

    assert rule(running, "mcp-pipeline-discards") == {key(reason="too_far_in_future"): 4}


def test_unread_bytes_show_as_lag(running):
    shows(running, "pipeline/Shipping lag/A", {key(): 0})
    with next((running.logs / "host").iterdir()).open("ab") as file:
        file.write(b"x" * 1234)

    shows(running, "pipeline/Shipping lag/A", {key(): 1234})


def test_every_prometheus_panel_of_pipeline_is_tested_above():
    source = Path(__file__).read_text()

    assert [name for name in PANELS if name not in source and name.startswith("pipeline/")] == []


def tools_of(stack, uid):
    return [labels["tool_name"] for labels in map(dict, rule(stack, uid)) if labels["server"] == "demo"]


def test_the_demo_profile_sets_off_both_alerts_for_just_its_bad_tools(running):
    command = [sys.executable, "-m", *COMPOSE["services"]["demo"]["command"], "--history", "1ms"]
    running.spawn("demo", command, environment={"MCPSIGHT_HOME": str(running.folder / "data")})

    eventually(lambda: tools_of(running, "mcp-latency-p95") == ["export_orders"])
    eventually(lambda: tools_of(running, "mcp-error-rate") == ["charge_card"])
    running.stop("demo")

    text = message_for(running, "mcp-error-rate", time.time(), server="demo")["text"]
    assert re.search(r"failed \([\d.]+%\).* limit is 10%.* Now: [\d.]+%", text)
    variables = {"var-tool": ["charge_card"], "var-error_limit": ["0.1"], "var-window": ["5m"]}
    assert links(text)["Dashboard"][1].items() >= variables.items()


def test_a_saved_threshold_is_in_force_at_once_and_a_mistake_is_an_alert(running):
    running.thresholds.write_text("alert_p95 = 5s")
    eventually(lambda: rule(running, "mcp-thresholds-invalid") == {key(): 1})

    running.thresholds.write_text("[servers.demo]\nalert_p95 = '1h'\nslo = 0.9")

    eventually(lambda: running.promql("max by (server) (mcpsight_slo)") == {key(server="demo"): 0.9})
    assert rule(running, "mcp-thresholds-invalid") == {}


def test_an_alert_outlasts_loki_and_the_evaluator_and_keeps_its_labels(running):
    before = rule(running, "mcp-error-rate").keys()
    assert before

    for part in ("evaluator", "loki"):
        running.kill(part)
        eventually(lambda part=part: list(rule(running, "mcp-pipeline-down")) == [key(job=part, part=part)])
        assert rule(running, "mcp-error-rate").keys() == before
        if part == "evaluator":
            running.start(part)
        eventually(lambda: running.promql('up{job="evaluator"} == 1') != {})
        assert rule(running, "mcp-error-rate").keys() == before
