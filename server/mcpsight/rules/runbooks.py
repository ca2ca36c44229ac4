"""The rules' runbooks as Markdown. Run this module to write docs/runbooks.md."""

import sys
import textwrap

from mcpsight.rules import RULES
from mcpsight.rules.rule import Rule

_WIDTH = 116
_TOP = """\
<!-- Written from server/mcpsight/rules/ by: python -m mcpsight.rules.runbooks > docs/runbooks.md -->
# Runbooks

One for each [alert](watch.md#what-notifies). In Grafana this page is the dashboard *MCP Runbooks*, and each Slack
message links to its own. With `watch`, the message's `mcpsight` command takes the place of its link.

A tool's own limits go in `config.toml` for `watch` and `check`, and in `grafana/thresholds.toml` for the stack.
Commands run in the repository's root.
"""


def runbook(rule: Rule) -> str:
    steps = [_filled(f"{place}. {step}", "   ") for place, step in enumerate(rule.steps, 1)]
    return "\n".join([_filled(f"`{rule.id}`, {rule.severity}: {rule.when}"), "", *steps])


def _filled(text: str, indent: str = "") -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def page() -> str:
    return "\n".join([_TOP, *(f"## {rule.title}\n\n{runbook(rule)}\n" for rule in RULES)])


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
