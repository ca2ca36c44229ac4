"""Each rule fires when it should, and stays quiet when it should."""

import pytest
import yaml

from mcpsight import rules
from rules.slack_message import annotations_of
from stack.grafana_files import RULES, firing, query_of, rules_in
from stack.local import STACK_COMMAND, key, program, run
from stack.traffic import DAY, ODD_SERVER, ended


def alerts(month, rule, ago=0):
    return firing(rule, month.logql(query_of(rule), month.traffic.now - ago))


def tools_of(found):
    return {(dict(labels)["server"], dict(labels)["tool_name"], dict(labels)["limit"]) for labels in found}


def test_the_error_alert_picks_failing_tools_and_no_healthy_rare_or_recovered_one(month):
    assert alerts(month, RULES["mcp-error-rate"]) == {
        key(server="shop", tool_name="query_db", limit="10%", above="0.1"): 0.25,
        key(server=ODD_SERVER, tool_name="query_db", limit="10%", above="0.1"): 0.5,
    }


def test_the_latency_alert_picks_slow_tools_and_none_that_waited_for_the_client(month):
    found = alerts(month, RULES["mcp-latency-p95"])

    assert tools_of(found) == {("shop", "export", "5000 ms"), (ODD_SERVER, "query_db", "5000 ms")}
    *_, second, longest = sorted(
        e["duration_ms"] for e in month.traffic.events if ended(e) and e["tool_name"] == "export"
    )
    p95 = second + (longest - second) * 0.45  # Of 12 values, the 95th percentile lies at place 10.45.
    assert found[key(server="shop", tool_name="export", limit="5000 ms", above="5000")] == pytest.approx(p95)


FINDINGS = {
    "mcp-loop": {key(server="shop", tool_name="query_db"): 2, key(server="files", tool_name="write"): 1},
    "mcp-hang": {key(server="shop", tool_name="export"): 2},
    "mcp-drift": {key(server="shop"): 1},
    "mcp-violation": {key(server=ODD_SERVER): 1},
    "mcp-recorder-gap": {key(server="shop"): 12},
}
LOKI_RULES = ["mcp-error-rate", "mcp-latency-p95", "mcp-crash", *FINDINGS]


@pytest.mark.parametrize("uid", FINDINGS)
def test_a_finding_above_info_alerts(month, uid):
    assert alerts(month, RULES[uid]) == FINDINGS[uid]


def test_a_crash_alerts_though_it_is_an_hour_old(month):
    assert {dict(labels)["server"] for labels in alerts(month, RULES["mcp-crash"])} == {"shop", ODD_SERVER}


@pytest.mark.parametrize("ago", [4100, DAY // 2], ids=["healthy", "idle"])
@pytest.mark.parametrize("uid", LOKI_RULES)
def test_a_healthy_or_idle_system_is_silent(month, uid, ago):
    assert alerts(month, RULES[uid], ago) == {}


def rules_from(tmp_path, thresholds):
    (tmp_path / "thresholds.toml").write_text(thresholds, encoding="utf-8")
    done = run(*STACK_COMMAND, "rules", "--thresholds=thresholds.toml", "--output=rules.yaml", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    return rules_in(yaml.safe_load((tmp_path / "rules.yaml").read_text()))


def test_the_most_specific_override_of_each_key_wins(month, tmp_path):
    found = rules_from(
        tmp_path,
        f"""
        [servers.shop]
        alert_error_rate = "2%"
        alert_p95 = "1m"
        [servers.'{ODD_SERVER}']
        alert_p95 = "10s"
        [tools.query_db]
        alert_error_rate = 0.6
        [tools."search.docs"]  # No regular expression: it must not match search_docs.
        alert_error_rate = 1
        [tools.rarely_used]
        alert_min_calls = 9
        [servers.shop.tools.query_db]
        alert_error_rate = 0.2
        alert_p95 = "15ms"
        """,
    )

    assert tools_of(alerts(month, found["mcp-error-rate"])) == {
        ("shop", "query_db", "20%"),
        ("shop", "search_docs", "2%"),
        ("shop", "at_the_limit", "2%"),
        ("shop", "rarely_used", "2%"),
    }
    assert tools_of(alerts(month, found["mcp-latency-p95"])) == {("shop", "query_db", "15 ms")}


def test_a_longer_window_reaches_further_back(month, tmp_path):
    found = rules_from(tmp_path, 'alert_window = "16.5m"')

    assert ("shop", "recovered", "10%") in tools_of(alerts(month, found["mcp-error-rate"]))


# Rules on Prometheus, in its own engine. Series have one value a minute, and are judged at minute 20.

LOKI_UP = {'up{job="loki", instance="l"}': "1x20", 'process_start_time_seconds{job="loki", instance="l"}': "-9000x20"}
DISCARDS = 'loki_discarded_samples_total{job="loki", instance="l", reason="%s"}'
QUERIES = 'loki_request_duration_seconds_count{route="loki_api_v1_query", status_code="%d"}'
SENT, RETRIES = "promtail_sent_entries_total", "promtail_batch_retries_total"
SIZE, READ = 'promtail_file_bytes_total{path="f"}', 'promtail_read_bytes_total{path="f"}'
SHOP = 'up{job="mcp-servers", server="shop"}'
AHEAD = "too_far_in_future"

CASES = [
    ("mcp-server-down", "down", {SHOP: "1x15 0x4"}, {"job": "mcp-servers", "server": "shop"}, 1),
    ("mcp-server-down", "one missed scrape", {SHOP: "1x19 0"}, None, None),
    ("mcp-pipeline-down", "down", {'up{job="promtail"}': "1x15 0x4"}, {"job": "promtail", "part": "promtail"}, 1),
    ("mcp-pipeline-down", "restart", {'up{job="loki"}': "1x18 0 0", SHOP: "0x20"}, None, None),
    (
        "mcp-pipeline-down",
        "queries fail",
        {QUERIES % 500: "0+8x20", QUERIES % 200: "9x20"},
        {"part": "loki queries"},
        16,
    ),
    ("mcp-pipeline-down", "some queries fail", {QUERIES % 400: "0+1x20", QUERIES % 200: "0+8x20"}, None, None),
    ("mcp-pipeline-stalled", "refused", LOKI_UP | {SENT: "50x20", RETRIES: "0+6x20"}, {}, 12),
    ("mcp-pipeline-stalled", "not read", LOKI_UP | {SENT: "50x20", SIZE: "100000x20", READ: "0x20"}, {}, 100000),
    ("mcp-pipeline-stalled", "idle", LOKI_UP | {SENT: "50x20", RETRIES: "3x20"}, None, None),
    ("mcp-pipeline-stalled", "torn end", LOKI_UP | {SENT: "50x20", SIZE: "900x20", READ: "500x20"}, None, None),
    ("mcp-pipeline-stalled", "catching up", LOKI_UP | {SENT: "0+9x20", RETRIES: "0+6x20"}, None, None),
    ("mcp-pipeline-stalled", "reported as down", {'up{job="loki"}': "0x20", RETRIES: "0+6x20"}, None, None),
    ("mcp-pipeline-discards", "the first", LOKI_UP | {DISCARDS % AHEAD: "_x17 4x3"}, {"reason": AHEAD}, 4),
    ("mcp-pipeline-discards", "more", LOKI_UP | {DISCARDS % AHEAD: "4x16 7x3"}, {"reason": AHEAD}, 3),
    (
        "mcp-pipeline-discards",
        "as many after a restart",
        LOKI_UP | {'process_start_time_seconds{job="loki", instance="l"}': "-9000x14 900x5", DISCARDS % AHEAD: "4x20"},
        {"reason": AHEAD},
        4,
    ),
    ("mcp-pipeline-discards", "long ago", LOKI_UP | {DISCARDS % AHEAD: "4x20"}, None, None),
    ("mcp-pipeline-discards", "sent again", LOKI_UP | {DISCARDS % "rate_limited": "0+9x20"}, None, None),
    ("mcp-pipeline-miscount", "lost", {'mcp_audit_lines{state="missing"}': "462x20"}, {"state": "missing"}, 462),
    ("mcp-pipeline-miscount", "doubled", {'mcp_audit_lines{state="extra"}': "3x20"}, {"state": "extra"}, 3),
    ("mcp-pipeline-miscount", "catching up", {'mcp_audit_lines{state="missing"}': "0x15 900-9x4"}, None, None),
    ("mcp-pipeline-miscount", "exact", {'mcp_audit_lines{state="recorded"}': "900x20"}, None, None),
]


def promtool_test(tmp_path, rule, series, expected):
    rules = {"groups": [{"name": "rules", "rules": [{"alert": "Alert"} | rule]}]}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [{"eval_time": "20m", "alertname": "Alert", "exp_alerts": expected}],
    }
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [test]}))
    done = run(program("promtool"), "test", "rules", "test.yaml", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("uid", "case", "series", "labels", "value"), CASES, ids=[f"{c[0]}: {c[1]}" for c in CASES])
def test_a_rule_on_prometheus(tmp_path, uid, case, series, labels, value):
    rule = {"expr": query_of(RULES[uid]), "for": RULES[uid]["for"], "annotations": {"value": "{{ $value }}"}}
    expected = [] if labels is None else [{"exp_labels": labels, "exp_annotations": {"value": str(value)}}]

    promtool_test(tmp_path, rule, series, expected)


def test_every_rule_on_prometheus_is_tested_both_ways():
    fires = {uid for uid, *_, value in CASES if value}
    quiet = {uid for uid, *_, value in CASES if not value}

    assert fires & quiet == {rule.id for rule in rules.RULES if rule.source == "prometheus"}


@pytest.mark.parametrize(
    ("uid", "value", "labels", "text"),
    [
        ("mcp-pipeline-miscount", 1500000, {"state": "missing"}, "Lines missing in Loki: 1500000."),
        ("mcp-error-rate", -1, {}, ""),
    ],
)
def test_a_summary_says_how_much(tmp_path, uid, value, labels, text):
    assert annotations_of(tmp_path, RULES[uid], labels, {"B": (labels, value)})["summary"] == text
