from grafana_foundation_sdk.models.dashboard import Dashboard

from mcpsight.stack.logql import TIMED, count, fields, labelled, stream

from . import alerts, colours, columns, failures, limits, slow, steps, tables
from .board import BY_SERVER, BY_TOOL_NAME, finish, frame, tool_list_changes
from .columns import Column
from .panels import AnyPanel, buckets, calls_tile, graph
from .queries import (
    AUTO,
    CALLS,
    FAILURES,
    SERVER,
    TOOL,
    count_by_step,
    formatted,
    in_range,
    newest_lines,
    or_else,
    over_time,
    quantile_by_step,
)

BUCKETS_MS = (10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 300000)


def _headline() -> list[AnyPanel]:
    failure_tile, failure_graph = limits.failure_panels(CALLS, FAILURES)
    p95_tile, p95_graph = limits.p95_panels(CALLS + TIMED)
    calls = calls_tile("Calls that ended in the time range.", in_range(or_else(count(CALLS, AUTO))), 3)
    return [
        failure_tile,
        limits.callers_mistakes(CALLS, FAILURES),
        limits.leading_cause(FAILURES),
        p95_tile,
        calls,
        slow.leading_place(),
        slow.blocked_loop(),
        failure_graph,
        failures.by_cause(FAILURES),
        p95_graph,
    ]


def _outcomes() -> AnyPanel:
    description = (
        "Tool error: the tool reported a failure. Unflagged error: it failed, and did not set isError. "
        "Invalid result: a strict client cannot use the reply. Protocol error: a JSON-RPC error, with its code. "
        "Transport error: the server died or HTTP failed. The rest are no failures."
    )
    shown = [
        columns.OUTCOME._replace(width=150),
        Column("error_code", "Code", 80),
        columns.a_count("Value #A", "Calls"),
    ]
    # Asked apart, since looking for a field that most lines lack would parse each of them to its end.
    answered = count(stream('direction="response"', SERVER, TOOL) + fields("outcome"), AUTO, "direction, outcome")
    failed = count(FAILURES + fields("outcome", "error_code"), AUTO, "direction, outcome, error_code")
    target, some = in_range(or_else(f"{answered} or {failed}")), steps.rows_where("Value #A", "greater", 0)
    return tables.totals("Outcomes", description, shown, target, sort="-Calls", then=[some]).span(6).height(8)


def _broken_arguments() -> AnyPanel:
    rules = "{{ .tool_name }}:{{ range $name, $rule := fromJson .invalid_fields }} {{ $name }} ({{ $rule }}){{ end }}"
    broken = FAILURES + fields("invalid_fields") + ' | invalid_fields!=""' + formatted(rules=rules)
    description = "The 20 commonest sets of arguments that broke the schema, each with the rule that it broke."
    shown = [Column("rules", "Argument and rule"), columns.a_count("Value #A", "Calls")]
    target = in_range(f"topk(20, {count(broken, AUTO, 'rules')})")
    return tables.totals("Broken arguments", description, shown, target, sort="-Calls").span(8).height(6)


def _slow_calls() -> AnyPanel:
    lines = CALLS + TIMED + ' | duration_ms > ${p95_limit:percentencode} | __error__=""'
    lines += fields("step", "slow_at", "slow_in", "blocked_ms")
    lines += formatted(place=slow.PLACE + "{{ with .blocked_ms }} ({{ int . }} ms for a blocked loop){{ end }}")
    description = (
        "The newest 200, longest first; lower the limit above to see more. "
        "A chain's id leads to the call among the steps around it. Calls that waited for the client are left out."
    )
    shown = [columns.TIME, columns.CHAIN_AT_STEP, columns.STEP, columns.SERVER._replace(width=0)]
    shown += [columns.TOOL, columns.a_duration("duration_ms", "Took"), Column("place", "Waited")]
    return tables.events("Slow calls", description, shown, newest_lines(lines, 200), "-Took").span(16).height(6)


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
            width=10,
        ),
        graph(
            "Reply size",
            "Percentiles of the replies' bytes. Large replies fill the model's context.",
            "bytes",
            *(over_time(quantile_by_step(p / 100, sized, of="content_length"), f"p{p}") for p in (50, 95)),
            width=8,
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
        _broken_arguments(),
    ]
    details = [failures.groups().height(6), *_distributions(), _outcomes()]
    return finish(
        page.annotation(tool_list_changes()).annotation(alerts.marks()),
        panels,
        folded=("Error groups, latency, reply size and outcomes", details),
    )
