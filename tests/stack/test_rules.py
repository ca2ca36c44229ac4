"""Each rule fires when it should, and stays quiet when it should."""

import pytest
import yaml

from mcpsight.settings import read_config
from mcpsight.stack.alerts.pipeline import PIPELINE
from rules.slack_message import annotations_of
from stack.grafana_files import RULES, alerts, query_of, with_limits
from stack.local import key, program, run
from stack.traffic import DAY, ODD_SERVER, ended

pytestmark = pytest.mark.slow


@pytest.fixture
def exported(month, tmp_path):
    """The alerts of the exported rules with this uid, under these settings."""

    def exported(uid, settings="", ago=0):
        (tmp_path / "config.toml").write_text(settings, encoding="utf-8")
        rules = [rule for name, rule in with_limits(read_config(tmp_path / "config.toml")).items() if uid in name]
        return {labels: n for rule in rules for labels, n in alerts(month, rule, month.traffic.now - ago).items()}

    return exported


def tools_of(found):
    return {(dict(labels)["server"], dict(labels)["tool_name"]) for labels in found}


def test_the_exported_error_rate_picks_failing_tools_and_no_healthy_rare_or_recovered_one(exported):
    assert exported("mcp-error-rate") == {
        key(server="shop", tool_name="query_db"): 0.25,
        key(server=ODD_SERVER, tool_name="query_db"): 0.5,
    }


def test_the_exported_p95_picks_slow_tools_and_none_that_waited_for_the_client(month, exported):
    found = exported("mcp-latency-p95")

    assert tools_of(found) == {("shop", "export"), (ODD_SERVER, "query_db")}
    *_, second, longest = sorted(
        e["duration_ms"] for e in month.traffic.events if ended(e) and e["tool_name"] == "export"
    )
    p95 = second + (longest - second) * 0.45  # Of 12 values, the 95th percentile lies at place 10.45.
    assert found[key(server="shop", tool_name="export")] == pytest.approx(p95)


def test_crashes_and_gaps_are_exported_too(exported):
    assert exported("mcp-crash") == {key(server=ODD_SERVER): 1}
    assert exported("mcp-recorder-gap") == {key(server="shop"): 12}


@pytest.mark.parametrize("ago", [4100, DAY // 2], ids=["healthy", "idle"])
def test_a_healthy_or_idle_system_is_silent(month, exported, ago):
    assert exported("mcp-", ago=ago) == alerts(month, RULES["mcp-most-calls-failing"], month.traffic.now - ago) == {}


def test_the_backstop_picks_a_server_of_which_most_calls_fail(month):
    backstop = RULES["mcp-most-calls-failing"]

    assert alerts(month, backstop, month.traffic.now - 700) == {key(server="shop"): 1}
    assert alerts(month, backstop, month.traffic.now) == {}
    assert alerts(month, backstop, month.traffic.now - 1250) == {}, "these are the callers' mistakes"
    assert backstop["for"] == "600s"


def test_the_most_specific_override_of_each_key_wins(exported):
    settings = f"""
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
        """

    failing = ("query_db", "search_docs", "at_the_limit", "rarely_used")
    assert tools_of(exported("mcp-error-rate", settings)) == {("shop", tool) for tool in failing}
    assert tools_of(exported("mcp-latency-p95", settings)) == {("shop", "query_db")}


def test_a_longer_window_reaches_further_back(exported):
    assert ("shop", "recovered") in tools_of(exported("mcp-error-rate", 'alert_window = "16.5m"'))


# Rules on Prometheus, in its own engine. Series have one value a minute, and most are judged at minute 20.

LOKI_UP = {'up{job="loki", instance="l"}': "1x20", 'process_start_time_seconds{job="loki", instance="l"}': "-9000x20"}
DISCARDS = 'loki_discarded_samples_total{job="loki", instance="l", reason="%s"}'
JUDGED, CONFIG_OK = "mcpsight_evaluator_judged_timestamp_seconds", "mcpsight_evaluator_config_ok"
JUDGING = {JUDGED: "0+60x20"}
FAILING = 'mcpsight_alert{job="evaluator", instance="e", rule="error_rate", server="shop"}'
DOWN = FAILING.replace("error_rate", "server_down")
SENT, RETRIES = "promtail_sent_entries_total", "promtail_batch_retries_total"
SIZE, READ = 'promtail_file_bytes_total{path="f"}', 'promtail_read_bytes_total{path="f"}'
SHOP = 'up{job="mcp-servers", server="shop"}'
LONG_DEAD = "evaluator dead for over an hour"
AHEAD = "too_far_in_future"

CASES = [
    ("mcp-error-rate", "holds", {FAILING: "0.5x10 0.25x9", DOWN: "90x20"}, {"server": "shop"}, 0.25),
    ("mcp-error-rate", "just ended", {FAILING: "0.5x19 0"}, None, None),
    ("mcp-error-rate", LONG_DEAD, {FAILING: "0.5x10 stale _x79"}, {"server": "shop"}, 0.5),
    ("mcp-error-rate", "ended before the evaluator died", {FAILING: "0.5x10 0 stale _x20"}, None, None),
    ("mcp-target-down", "down", {SHOP: "1x14 0x5"}, {"job": "mcp-servers", "server": "shop"}, 1),
    ("mcp-target-down", "a slow first start", {SHOP: "_x18 0x2"}, None, None),
    ("mcp-target-down", "one missed scrape", {SHOP: "1x19 0"}, None, None),
    ("mcp-target-down", "told as an outage", {SHOP: "1x14 0x5", DOWN: "_x17 90x3"}, None, None),
    ("mcp-thresholds-invalid", "a mistake", {CONFIG_OK: "1x15 0x4"}, {}, 1),
    ("mcp-thresholds-invalid", "corrected", {CONFIG_OK: "0x19 1"}, None, None),
    ("mcp-pipeline-down", "restart", JUDGING | {'up{job="loki"}': "1x18 0 0", SHOP: "0x20"}, None, None),
    ("mcp-pipeline-down", "not judging", {JUDGED: "600x20"}, {"part": "evaluator"}, 1),
    *(
        (
            "mcp-pipeline-down",
            part,
            {f'up{{job="{part}"}}': "1x10 0x9", JUDGED: "600x20"},
            {"job": part, "part": part},
            1,
        )
        for part in ("promtail", "loki", "evaluator")
    ),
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


def promtool_test(tmp_path, rule, series, expected, minutes):
    rules = {"groups": [{"name": "rules", "rules": [{"alert": "Alert"} | rule]}]}
    test = {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "alert_rule_test": [{"eval_time": f"{minutes}m", "alertname": "Alert", "exp_alerts": expected}],
    }
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules))
    (tmp_path / "test.yaml").write_text(yaml.safe_dump({"rule_files": ["rules.yaml"], "tests": [test]}))
    done = run(program("promtool"), "test", "rules", "test.yaml", cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("uid", "case", "series", "labels", "value"), CASES, ids=[f"{c[0]}: {c[1]}" for c in CASES])
def test_a_rule_on_prometheus(tmp_path, uid, case, series, labels, value):
    rule = {"expr": query_of(RULES[uid]), "for": RULES[uid]["for"], "annotations": {"value": "{{ $value }}"}}
    expected = [] if labels is None else [{"exp_labels": labels, "exp_annotations": {"value": str(value)}}]

    promtool_test(tmp_path, rule, series, expected, 90 if case == LONG_DEAD else 20)


def test_every_rule_on_prometheus_is_tested_both_ways():
    fires = {uid for uid, *_, value in CASES if value}
    quiet = {uid for uid, *_, value in CASES if not value}

    assert fires & quiet == {"mcp-error-rate", *(rule.id for rule in PIPELINE)}


@pytest.mark.parametrize(
    ("uid", "value", "labels", "text"),
    [
        ("mcp-pipeline-miscount", 1500000, {"state": "missing"}, "Lines missing in Loki: 1500000."),
        ("mcp-error-rate", 0.25, {"summary": "4 of 10 calls failed."}, "4 of 10 calls failed. Now: 25%."),
        ("mcp-error-rate", -1, {}, ""),
    ],
)
def test_a_summary_says_how_much(tmp_path, uid, value, labels, text):
    assert annotations_of(tmp_path, RULES[uid], labels, {"B": (labels, value)})["summary"] == text
