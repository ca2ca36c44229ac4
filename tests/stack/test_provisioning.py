"""Grafana's files, checked without Grafana."""

import copy
import re

import pytest

from mcpsight.stack.alerts.files import for_the_stack
from stack.grafana_files import DASHBOARDS, GRAFANA, PROVISIONING, RULES, query_of
from stack.local import COMPOSE
from stack.provisioning_schema import InvalidError, check

ENVIRONMENT = COMPOSE["services"]["grafana"]["environment"]
FIRST_RULE = ("rules.yaml", "groups", 0, "rules", 0)
LOKI = ("datasources.yaml", "datasources", 0)
SLACK = ("slack.yaml", "contactPoints", 0, "receivers", 0, "settings")


def test_the_provisioning_files_pass_the_strict_check():
    check(PROVISIONING, DASHBOARDS, ENVIRONMENT)


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        ((*FIRST_RULE, "nodataState"), "OK", "unknown field `nodataState`"),
        (("rules.yaml", "groups", 1, "rules", 0, "data", 0, "model", "queryType"), "range", "Invalid enum value"),
        ((*FIRST_RULE, "data", 0, "datasourceUid"), "Loki", "unknown datasource"),
        ((*FIRST_RULE, "data", -1, "model", "expression"), "Z", "unknown step"),
        ((*FIRST_RULE, "annotations", "dashboard"), "mcp-tools", "unknown dashboard"),
        ((*FIRST_RULE, "annotations", "summary"), "{{ $$labels.server }}", "stays doubled"),
        ((*FIRST_RULE, "labels", "team"), "{{ $labels.server }}", "expand to nothing"),
        (("rules.yaml", "groups", 0, "interval"), "15s", "matching regex"),
        ((*LOKI, "uid"), "logs", "unknown datasource"),
        ((*LOKI, "jsonData", "derivedFields", 0, "url"), "/d/mcp-chain?var-id=${__value.raw}", "expand to nothing"),
        ((*LOKI, "jsonData", "derivedFields", 0, "url"), "/d/chain", "unknown dashboard"),
        ((*SLACK, "url"), "${SLACK_WEBHOOK_URL:-http://alert-sink:8080}", "expand to nothing"),
        ((*SLACK, "text"), '{{ template "mcp.body" . }}', "unknown template"),
        (("slack.yaml", "policies", 0, "routes", 0, "receiver"), "pager", "unknown receiver"),
    ],
)
def test_the_strict_check_rejects(path, value, problem):
    files = parent = copy.deepcopy(PROVISIONING)
    for name in path[:-1]:
        parent = parent[name]
    parent[path[-1]] = value

    with pytest.raises(InvalidError, match=problem):
        check(files, DASHBOARDS, ENVIRONMENT)


def test_the_committed_rules_are_the_generated_ones():
    assert (GRAFANA / "provisioning/alerting/rules.yaml").read_text() == for_the_stack(), "Run scripts/generate"


def test_each_rule_is_one_short_query_and_only_the_backstop_asks_loki():
    sources = {uid: [step["datasourceUid"] for step in rule["data"]] for uid, rule in RULES.items()}

    assert sources.pop("mcp-most-calls-failing") == ["loki", "__expr__", "__expr__"]
    assert set(map(tuple, sources.values())) == {("prometheus", "__expr__", "__expr__")}
    assert max(len(query_of(rule)) for rule in RULES.values()) <= 400


def test_no_link_is_made_from_a_label_that_grafana_would_print_as_no_value():
    links = [text for rule in RULES.values() for name, text in rule["annotations"].items() if name != "summary"]

    assert '{{ index $labels "trace" }}' in links
    assert [text for text in links if re.search(r"\$labels\.\w", text)] == []


def test_an_upgrade_deletes_the_rule_that_server_down_absorbed():
    assert PROVISIONING["rules.yaml"]["deleteRules"] == [{"orgId": 1, "uid": "mcp-server-silent"}]


def test_no_data_is_fine_and_one_outage_pages_once():
    assert {rule["noDataState"] for rule in RULES.values()} == {"OK"}
    assert [uid for uid, rule in RULES.items() if rule["execErrState"] != "KeepLast"] == ["mcp-pipeline-down"]
