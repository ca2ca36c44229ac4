"""Grafana's files, checked without Grafana."""

import copy

import pytest

from stack.grafana_files import DASHBOARDS, PROVISIONING, RULES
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
        ((*FIRST_RULE, "data", 0, "model", "queryType"), "range", "Invalid enum value"),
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


def test_no_data_is_fine_and_one_outage_pages_once():
    assert {rule["noDataState"] for rule in RULES.values()} == {"OK"}
    assert [uid for uid, rule in RULES.items() if rule["execErrState"] != "KeepLast"] == ["mcp-pipeline-down"]
