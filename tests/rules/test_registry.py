import re
from pathlib import Path
from urllib.parse import quote_plus

import yaml

from mcpsight.rules import RULES, runbooks
from mcpsight.settings import Settings
from mcpsight.stack import rule_file
from programs import ROOT
from rules.scenarios import SCENARIOS

DEFAULTS = Settings(Path())


def test_the_runbooks_page_is_that_of_the_rules():
    page = (ROOT / "docs/runbooks.md").read_text(encoding="utf-8")

    assert page == runbooks.page(), "Run scripts/generate"


def test_each_kind_of_finding_has_one_rule():
    source = "".join(file.read_text() for file in (ROOT / "server/mcpsight/record/detectors").glob("*.py"))
    reported = set(re.findall(r'report\(\s*"(\w+)"', source))

    assert sorted(kind for rule in RULES for kind in rule.kinds) == sorted(reported)


def test_each_rule_about_figures_fires_in_a_scenario():
    assert {rule.id for rule in RULES if rule.test} <= {rule for each in SCENARIOS.values() for rule in each.alerts}


def test_a_query_fits_the_request_line_of_a_gateway_with_nginxs_defaults():
    assert max(len(quote_plus(rule.query(DEFAULTS))) for rule in RULES) < 8000


def test_another_job_and_datasource_replace_ours_everywhere():
    for_grafana = rule_file.grafana_rules(DEFAULTS, job="team/mcp", loki_uid="logs", prometheus_uid=None)
    rules = [rule for group in yaml.safe_load(for_grafana)["groups"] for rule in group["rules"]]

    assert {step["datasourceUid"] for rule in rules for step in rule["data"]} == {"logs", "__expr__"}
    assert "mcp_debug" not in for_grafana + rule_file.ruler_rules(DEFAULTS, job="team/mcp")
