"""The alert rules. Each query returns only what is wrong, so a healthy or idle system returns nothing."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from mcpsight.events import MAX_LINE_BYTES
from mcpsight.settings import Settings, ToolSettings
from mcpsight.stack import promql
from mcpsight.stack.logql import BY_TOOL, ENDED, FAILED, count, fields, quantile, quoted, stream, total
from mcpsight.stack.scopes import scopes


class Rule(NamedTuple):
    uid: str
    title: str
    # A template, in which .Value is the query's value. Names are added, escaped, by the Slack template.
    summary: str
    query: str
    dashboard: str
    above: float = 0
    severity: Literal["warning", "critical"] = "warning"
    source: Literal["loki", "prometheus"] = "loki"
    pending: str = "0s"
    # Set on one rule only, or a dead datasource would send one alert for each.
    reports_query_errors: bool = False


_COUNT = '{{ printf "%.0f" .Value }}'


def all_rules(settings: Settings) -> list[Rule]:
    window = _duration(settings.alert_window)
    return [
        _error_rate(settings, window),
        _latency(settings, window),
        *_findings(window),
        *_health(window),
    ]


def _duration(seconds: float) -> str:
    milliseconds = max(1, round(seconds * 1000))
    units = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
    return next(f"{milliseconds // size}{unit}" for unit, size in units.items() if milliseconds % size == 0)


def _number(value: float) -> str:
    return f"{value:.9f}".rstrip("0").rstrip(".")


def _over_limits(
    settings: Settings,
    limit: Callable[[ToolSettings], float],
    describe: Callable[[float], str],
    measure: Callable[[list[str]], tuple[str, str]],
) -> tuple[str, float]:
    """One query for all overrides, and the lowest limit in it. `measure` gives the value and the calls."""
    parts, lowest = [], float("inf")
    for matchers, (above, min_calls) in scopes(settings, limit):
        value, calls = measure(matchers)
        over = f"({value} > {_number(above)}) and ({calls} >= {min_calls})"
        parts.append(f'label_replace({over}, "limit", {quoted(describe(above))}, "server", ".*")')
        lowest = min(lowest, float(_number(above)))
    return "\nor ".join(parts), lowest


def _error_rate(settings: Settings, window: str) -> Rule:
    def measure(matchers: list[str]) -> tuple[str, str]:
        calls = count(stream(ENDED, *matchers), window, BY_TOOL)
        return f"{count(stream(FAILED, *matchers), window, BY_TOOL)} / {calls}", calls

    query, lowest = _over_limits(
        settings, lambda found: found.alert_error_rate, lambda rate: _number(rate * 100) + "%", measure
    )
    summary = "{{ humanizePercentage .Value }} of calls failed in %s. The limit is {{ $labels.limit }}."
    return Rule("mcp-error-rate", "Tool is failing", summary.replace("%s", window), query, "mcp-tool", lowest)


def _latency(settings: Settings, window: str) -> Rule:
    def measure(matchers: list[str]) -> tuple[str, str]:
        timed = stream(ENDED, *matchers) + ' | waited!="true"'
        return quantile(0.95, timed, window, BY_TOOL), count(timed, window, BY_TOOL)

    query, lowest = _over_limits(
        settings, lambda found: found.alert_p95 * 1000, lambda ms: _number(ms) + " ms", measure
    )
    summary = f"p95 was {_COUNT} ms over {window}. The limit is {{{{ $labels.limit }}}}."
    return Rule("mcp-latency-p95", "Tool is slow", summary, query, "mcp-tool", lowest)


def _findings(window: str) -> list[Rule]:
    def found(anomaly: str, by: str) -> str:
        lines = stream('event="anomaly"') + fields("anomaly", "severity")
        return count(f'{lines} | anomaly=~"{anomaly}" | severity!="info"', window, by)

    def rule(uid: str, title: str, what: str, query: str) -> Rule:
        return Rule(uid, title, f"{what} in {window}: {_COUNT}.", query, "mcp-findings")

    # One call can be reported twice: while it hangs, and when it then fails.
    hung = f"count by ({BY_TOOL}) ({found('hung_call|hung_call_resolved', BY_TOOL + ', span_id')})"
    return [
        rule("mcp-loop", "Agent is looping", "Loops", found("loop", BY_TOOL)),
        rule("mcp-hang", "Call hung", "Hung calls", hung),
        rule("mcp-drift", "Tools changed mid-session", "Changes", found("drift", "server")),
        rule("mcp-violation", "Protocol was broken", "Violations", found("violation", "server")),
        rule("mcp-crash", "Server crashed", "Crashes", found("crash", "server"))._replace(severity="critical"),
    ]


def _health(window: str) -> list[Rule]:
    def named(part: str, query: str) -> str:
        return f'label_replace({query}, "part", "{part}", "job", "(.*)")'

    def loki_queries(status: str) -> str:
        matchers = f'route="loki_api_v1_query", status_code=~"{status}"'
        return f"sum(increase(loki_request_duration_seconds_count{{{matchers}}}[2m])) > 0"

    parts_down = [
        named("$1", 'max by (job) (1 - up{job=~"promtail|loki|audit"}) > 0'),
        named("loki queries", f"{loki_queries('[45]..')} unless {loki_queries('2..')}"),
    ]
    # Less than one line's worth may be a torn last line, which is no reason to wake anybody.
    backlog = f"max({promql.UNREAD_BYTES}) > {MAX_LINE_BYTES}"
    held_up = f"sum(increase(promtail_batch_retries_total[2m])) > 0 or {backlog}"
    moving_or_known_down = 'sum(increase(promtail_sent_entries_total[2m])) > 0 or max(up{job="loki"}) == 0'
    return [
        Rule(
            "mcp-server-down",
            "Server is down",
            "Its /metrics has not answered for at least a minute.",
            '1 - up{job="mcp-servers"} > 0',
            "mcp-pipeline",
            severity="critical",
            source="prometheus",
            pending="1m",
        ),
        Rule(
            "mcp-pipeline-down",
            "Pipeline is down",
            "It has been failing for at least 2 minutes. Other alerts may be blind.",
            "\nor ".join(parts_down),
            "mcp-pipeline",
            severity="critical",
            source="prometheus",
            pending="2m",
            reports_query_errors=True,
        ),
        Rule(
            "mcp-pipeline-stalled",
            "Shipping has stalled",
            "Promtail has lines to send, and has sent none for at least 2 minutes. Call alerts are blind.",
            f"({held_up}) unless ({moving_or_known_down})",
            "mcp-pipeline",
            severity="critical",
            source="prometheus",
            pending="2m",
        ),
        Rule(
            "mcp-pipeline-discards",
            "Loki discarded lines",
            f"Lines discarded in 10m: {_COUNT}.",
            promql.discarded_within("600") + " > 0",
            "mcp-pipeline",
            source="prometheus",
        ),
        Rule(
            "mcp-pipeline-miscount",
            "Loki differs from the files",
            f"Lines {{{{ $labels.state }}}} in Loki: {_COUNT}.",
            'max by (state) (mcp_audit_lines{state=~"missing|extra"}) > 0',
            "mcp-pipeline",
            source="prometheus",
            pending="10m",
        ),
        Rule(
            "mcp-recorder-gap",
            "Recorder dropped events",
            f"Events dropped in {window}: {_COUNT}.",
            total("dropped", stream('event="gap"') + fields("dropped"), window, "server"),
            "mcp-pipeline",
        ),
    ]
