from grafana_foundation_sdk.models.dashboard import Dashboard

from mcpsight.rules.figures import DAY_BEFORE
from mcpsight.rules.logql import TIMED, count, fields, labelled, quantile

from . import colours, columns, failures, limits, tables
from .board import BY_SERVER, BY_TOOL_NAME, finish, frame, tool_list_changes
from .panels import AnyPanel, buckets, graph, tile
from .queries import (
    AUTO,
    CALLS,
    FAILURES,
    WINDOW,
    count_by_step,
    formatted,
    in_range,
    newest_lines,
    or_else,
    over_time,
    quantile_by_step,
)
from .tables import Column

BUCKETS_MS = (10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 300000)
_P95 = quantile(0.95, CALLS + TIMED, WINDOW)
_LEFT_OUT = "Calls that waited for the client are left out."


def _headline() -> list[AnyPanel]:
    return [
        limits.failure_tile(CALLS, FAILURES),
        limits.leading_cause(FAILURES),
        limits.against_limit(
            "p95",
            f"95% of calls took at most this long, in the last window of the time range and in its worst. {_LEFT_OUT}",
            "ms",
            latest=_P95,
            worst=_P95,
            usual=quantile(0.95, CALLS + TIMED, **DAY_BEFORE),
            limit=limits.P95_LIMIT,
        ),
        tile(
            "Calls",
            "Calls that ended in the time range.",
            "locale",
            in_range(or_else(count(CALLS, AUTO))),
            words=[colours.worded(0, "None recorded", colours.DOUBTFUL)],
        ),
        limits.failure_graph(CALLS, FAILURES),
        failures.by_cause(FAILURES),
        limits.with_limit_line(
            "p95 over time",
            f"Of the calls in the $window before each moment. {_LEFT_OUT}",
            "ms",
            over_time(_P95, "p95"),
            limits.P95_LIMIT,
            {"p95": "purple"},
        ),
    ]


def _unusual_endings() -> AnyPanel:
    lines = CALLS + ' != `"outcome":"ok"`' + fields("outcome", "error_code") + ' | outcome!~"ok|"'
    description = (
        "tool_error: the tool reported a failure. unflagged_error: it failed, and did not set isError. "
        "protocol_error: a JSON-RPC error, with its code. transport_error: the server died or HTTP failed. "
        "The rest are no failures."
    )
    shown = [
        Column("outcome", "Outcome", 150, words=[colours.by_value(colours.OUTCOME)]),
        Column("error_code", "Code", 80),
        columns.a_count("Value #A", "Calls"),
    ]
    target = in_range(count(lines, AUTO, "outcome, error_code"))
    return tables.totals("Endings other than ok", description, shown, target, sort="-Calls").span(6).height(6)


def _broken_arguments() -> AnyPanel:
    rules = "{{ .tool_name }}:{{ range $name, $rule := fromJson .invalid_fields }} {{ $name }} ({{ $rule }}){{ end }}"
    broken = FAILURES + fields("invalid_fields") + ' | invalid_fields!=""' + formatted(rules=rules)
    description = "The 20 commonest sets of arguments that broke the schema, each with the rule that it broke."
    shown = [Column("rules", "Argument and rule"), columns.a_count("Value #A", "Calls")]
    target = in_range(f"topk(20, {count(broken, AUTO, 'rules')})")
    return tables.totals("Broken arguments", description, shown, target, sort="-Calls").span(6).height(6)


def _slow_calls() -> AnyPanel:
    slow = CALLS + TIMED + ' | duration_ms > ${p95_limit:percentencode} | __error__=""' + fields("step")
    description = (
        "The newest 200, longest first; lower the limit above to see more. "
        f"A chain's id leads to the call among the steps around it. {_LEFT_OUT}"
    )
    shown = [columns.TIME, columns.CHAIN_AT_STEP, columns.STEP, columns.SERVER._replace(width=0)]
    shown += [columns.TOOL._replace(width=None), columns.a_duration("duration_ms", "Took")]
    return tables.events("Slow calls", description, shown, newest_lines(slow, 200), "-Took").span(12).height(6)


def _distributions() -> list[AnyPanel]:
    # Grafana's own bucketing would see one value for each step, not each call.
    tests = "{{else ".join(f"if le (float64 .duration_ms) {bound}.0}}}}{bound}" for bound in BUCKETS_MS)
    bucketed = CALLS + ' | duration_ms!="" | label_format le=`{{' + tests + "{{else}}+Inf{{end}}`"
    # Loki leaves out empty steps and buckets, and the panel would stretch the cells beside them.
    zeros = " or ".join(labelled("vector(0)", "le", str(bound)) for bound in (*BUCKETS_MS, "+Inf"))
    sized = CALLS + fields("content_length")
    return [
        buckets(
            "Latency heatmap",
            "How many calls took how long. Each row is named by its upper bound.",
            "ms",
            over_time(f"{count_by_step(bucketed, 'le')} or {zeros}", "{{le}}"),
            width=12,
        ),
        graph(
            "Reply size",
            "Percentiles of the replies' bytes. Large replies fill the model's context.",
            "bytes",
            *(over_time(quantile_by_step(p / 100, sized, of="content_length"), f"p{p}") for p in (50, 95)),
            width=12,
            series={"p50": colours.QUIET, "p95": "purple"},
        ).height(8),
    ]


def build() -> Dashboard:
    boxes = limits.WINDOW_BOX, limits.ERROR_LIMIT_BOX, limits.P95_LIMIT_BOX
    page = frame("Tool", "What is wrong with this one?", BY_SERVER, BY_TOOL_NAME, *boxes)
    panels = [
        *_headline(),
        failures.newest().height(7),
        _slow_calls(),
        _unusual_endings(),
        _broken_arguments(),
        failures.groups().height(6),
    ]
    return finish(
        page.annotation(tool_list_changes()), panels, folded=("Latency and reply size in detail", _distributions())
    )
