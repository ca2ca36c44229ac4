import re

from mcpsight.rules import RULES, runbooks
from mcpsight.stack.alerts import STACK_RULES
from programs import ROOT
from rules import outage_scenarios, scenarios  # noqa: F401
from rules.world import SCENARIOS


def test_the_runbooks_page_is_that_of_the_rules():
    page = (ROOT / "docs/runbooks.md").read_text(encoding="utf-8")

    assert page == runbooks.page(STACK_RULES), "Run scripts/generate"


def test_each_kind_of_finding_has_one_rule():
    source = "".join(file.read_text() for file in (ROOT / "server/mcpsight/record/detectors").glob("*.py"))
    reported = set(re.findall(r'(?:report\(\s*|anomaly=)"(\w+)"', source))

    assert sorted(kind for rule in RULES for kind in rule.kinds) == sorted(reported)


def test_each_rule_fires_in_a_scenario():
    assert {rule.id for rule in RULES} - {"mcp-drift", "mcp-violation", "mcp-hung-request"} <= {
        rule for each in SCENARIOS.values() for rule in each.alerts
    }
