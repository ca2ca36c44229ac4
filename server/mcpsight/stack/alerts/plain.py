"""Plain LogQL rules with fixed limits, which need no service of ours: the stack's backstop, and the export's rules."""

from collections.abc import Iterator
from dataclasses import replace

from mcpsight.settings import Settings
from mcpsight.stack.alerts.rule import SHARE, WHOLE, GrafanaRule
from mcpsight.stack.alerts.scopes import LimitGroup, scopes
from mcpsight.stack.logql import (
    BY_TOOL,
    ENDED,
    LIVE,
    SERVER_FAILED,
    TIMED,
    count,
    fields,
    number,
    quantile,
    span,
    stream,
    total,
)

_FEWEST_FAILURES = 3

BACKSTOP = GrafanaRule(
    id="mcp-most-calls-failing",
    title="Most calls are failing",
    severity="critical",
    when="for ten minutes, over half of a server's calls have failed for the server's reasons.",
    steps=("Open the message's link. If no other alert came first, read `docker compose logs evaluator`.",),
    source="loki",
    query=f"({count(stream(SERVER_FAILED, LIVE), '5m', 'server')} >= {_FEWEST_FAILURES})"
    f" / {count(stream(ENDED, LIVE), '5m', 'server')}",
    above=0.5,
    pending_seconds=600,
    summary=f"{SHARE} of its calls are failing for the server's reasons. Over half have for ten minutes.",
    dashboard="mcp-tool",
    link={"error_limit": "0.5"},
)


def with_fixed_limits(settings: Settings) -> list[GrafanaRule]:
    """Servers and tools with a limit of their own get a rule of their own, so that each threshold can be edited."""
    window = span(settings.alert_window)
    failing = [_failing(scope, window) for scope in scopes(settings, "alert_error_rate")]
    slow = [_slow(scope, window) for scope in scopes(settings, "alert_p95")]
    return [*_numbered(failing), *_numbered(slow), _crashes(), _gaps(window)]


def _numbered(rules: list[GrafanaRule]) -> Iterator[GrafanaRule]:
    yield rules[0]
    for place, rule in enumerate(rules[1:], 2):
        yield replace(rule, id=f"{rule.id}-{place}", title=f"{rule.title} ({place})", runbook_of=rule.id)


def _failing(scope: LimitGroup, window: str) -> GrafanaRule:
    failed, ended = (count(stream(lines, LIVE, *scope.matchers), window, BY_TOOL) for lines in (SERVER_FAILED, ENDED))
    return GrafanaRule(
        id="mcp-error-rate",
        title="Tool is failing",
        source="loki",
        query=f"{failed} / ({ended} >= {scope.min_calls})",
        above=scope.limit,
        summary=f"{SHARE} of its calls failed in {window}, for the server's reasons.",
        dashboard="mcp-tool",
        link={"window": window, "error_limit": number(scope.limit)},
    )


def _slow(scope: LimitGroup, window: str) -> GrafanaRule:
    timed = stream(ENDED, LIVE, *scope.matchers) + TIMED
    return GrafanaRule(
        id="mcp-latency-p95",
        title="Tool is slow",
        source="loki",
        query=f"{quantile(0.95, timed, window, BY_TOOL)} and {count(timed, window, BY_TOOL)} >= {scope.min_calls}",
        above=scope.limit * 1000,
        summary=f"p95 was {WHOLE} ms over {window}.",
        dashboard="mcp-tool",
        link={"window": window, "p95_limit": number(scope.limit * 1000)},
    )


def _crashes() -> GrafanaRule:
    crashes = stream('event="anomaly"', LIVE) + fields("anomaly") + ' | anomaly="crash"'
    return GrafanaRule(
        id="mcp-crash",
        title="Server crashed",
        severity="critical",
        source="loki",
        query=count(crashes, "15m", "server"),
        summary=f"Crashes in 15m: {WHOLE}.",
        dashboard="mcp-findings",
        tells_of_event=True,
    )


def _gaps(window: str) -> GrafanaRule:
    return GrafanaRule(
        id="mcp-recorder-gap",
        title="Recorder dropped events",
        source="loki",
        query=total("dropped", stream('event="gap"', LIVE) + fields("dropped"), window, "server"),
        summary=f"Events dropped in {window}: {WHOLE}.",
        dashboard="mcp-pipeline",
        # One rule must tell of a dead Loki. Grafana then resolves that rule's own alerts, and a gap is over anyway.
        reports_query_errors=True,
    )
