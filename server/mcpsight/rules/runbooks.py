"""The rules' runbooks as Markdown."""

import textwrap
from collections.abc import Iterable
from typing import Protocol

_WIDTH = 116
_TOP = """\
<!-- Written by scripts/generate. -->
# Runbooks

What to do about each [alert](alerts.md). Start with the message's `mcpsight` command or its link. Limits go in
`config.toml`, or for the stack in `grafana/thresholds.toml`. In Grafana this page is the dashboard *MCP Runbooks*.
"""


class Documented(Protocol):
    """A rule of the evaluator, or one of the stack's own."""

    @property
    def id(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def severity(self) -> str: ...
    @property
    def when(self) -> str: ...
    @property
    def steps(self) -> tuple[str, ...]: ...


def runbook(rule: Documented) -> str:
    steps = [_filled(f"{place}. {step}", "   ") for place, step in enumerate(rule.steps, 1)]
    return "\n".join([_filled(f"`{rule.id}`, {rule.severity}: {rule.when}"), "", *steps])


def _filled(text: str, indent: str = "") -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=indent, break_on_hyphens=False)


def page(rules: Iterable[Documented]) -> str:
    return "\n".join([_TOP, *(f"## {rule.title}\n\n{runbook(rule)}\n" for rule in rules)])
