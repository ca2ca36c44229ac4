"""The rules' runbooks as a dashboard, so that a link in Slack reaches them wherever Grafana is."""

from grafana_foundation_sdk.builders import text
from grafana_foundation_sdk.models.dashboard import Dashboard
from grafana_foundation_sdk.models.text import TextMode

from mcpsight.rules.runbooks import runbook
from mcpsight.stack.alerts import STACK_RULES

from .board import finish, frame


def build() -> Dashboard:
    # A rule's link names its panel by the rule's place in the list.
    panels = [
        text.Panel()
        .title(rule.title)
        .description(f"What to do when {rule.id} fires.")
        .unit("none")
        .mode(TextMode.MARKDOWN)
        .content(runbook(rule).strip())
        .span(12)
        .height(7)
        for rule in STACK_RULES
    ]
    return finish(frame("Runbooks", "What do I do about this alert?"), panels)
