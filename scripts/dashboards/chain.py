from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import (
    Dashboard,
    DashboardRegexMapOptions,
    RegexMap,
    ValueMappingResult,
    VariableHide,
    VariableRefresh,
)

from mcpsight.stack.logql import ENDED, FAILED, count, fields, stream

from . import colours, columns, tables
from .board import finish, frame, text_box
from .columns import Column
from .findings import FINDING_FIELDS, FINDING_TEXT
from .panels import NOTHING, AnyPanel, tile
from .queries import AUTO, ERROR_TEXT, PROMETHEUS, formatted, in_range, newest_lines, or_else
from .slow import PLACE

_BEFORE, _AFTER = 5, 100
_NOT_FOUND = f"{NOTHING}. If Calls says 0, check the id and widen the time range."
_STEP = '"${step:percentencode}"'
# An absent label equals "", so the last of these makes an empty box select everything.
_IDS = ("chain_id", "trace_id", "agent_id", "session_id", "no_id")
_HAS_THE_ID = " | " + " or ".join(f"{name}=`${{id:percentencode}}`" for name in _IDS)
# The chosen step is near the top of its table, and so in view, however long the chain is.
_NEAR_THE_STEP = (
    fields("step")
    + formatted(after=f"{{{{ if {_STEP} }}}}{{{{ sub (int .step) (int {_STEP}) }}}}{{{{ else }}}}0{{{{ end }}}}")
    + f" | after >= -{_BEFORE} and after <= {_AFTER}"
)
_TRACE_URL = '(urldecode "${trace_url:percentencode}")'
_VIEWER = '{{ if .trace_id }}{{ replace "{trace_id}" (urlencode .trace_id) ' + _TRACE_URL + " }}{{ end }}"
_WITH_ITS_LINE = (
    "{{ .message }}{{ if .raised_at }} (at {{ .raised_at }}){{ else if .slow_at }} Waited " + PLACE + "{{ end }}"
)
_OPEN = RegexMap(DashboardRegexMapOptions("^http.+$", ValueMappingResult("Open")))


def _short_before_the_step(label: str) -> str:
    """Long texts in the rows above it would push the chosen step out of view."""
    cut = f'{{{{ printf "%.50s" (replace "\\n" " " .{label}) }}}}{{{{ if gt (len .{label}) 50 }}}}…{{{{ end }}}}'
    return f"{{{{ if lt (int .after) 0 }}}}{cut}{{{{ else }}}}{{{{ .{label} }}}}{{{{ end }}}}"


def _steps() -> AnyPanel:
    lines = stream('event=~"call|anomaly|log"') + _HAS_THE_ID + _NEAR_THE_STEP
    lines += fields("outcome", "error_type", "error_message", "anomaly", "raised_at", "slow_at", "slow_in")
    lines += ' | event!="log" or error_type!=""'
    lines += formatted(
        call="{{ or .span_id .request_id (__timestamp__ | unixEpochNanos) }}",
        rank='{{ if eq .event "log" }}1{{ else if .anomaly }}2'
        '{{ else if eq .direction "request" }}3{{ else }}4{{ end }}',
        mark=f"{{{{ if and {_STEP} (eq .step {_STEP}) }}}}▶{{{{ end }}}}",
        outcome='{{ if eq .direction "request" }}open{{ else }}{{ or .outcome .direction }}{{ end }}',
        message=ERROR_TEXT,
        note='{{ if eq .event "log" }}{{ .message }}{{ else }}{{ .anomaly }}{{ end }}',
        viewer=_VIEWER,
    )
    lines += formatted(message=_WITH_ITS_LINE)
    lines += formatted(message=_short_before_the_step("message"), note=_short_before_the_step("note"))
    return (
        tables.calls(
            "Steps",
            f"With a step, the {_BEFORE} before it and the {_AFTER} after; click a chain's id to move there. "
            "Without one, the newest 500 calls with this id, across servers. A note is a finding or an exception. "
            "Trace needs the setting trace_url.",
            [
                Column("mark", " ", 36, words=[colours.by_value({"▶": "rgba(87, 148, 242, 0.22)"})], marks_row=True),
                columns.STEP,
                columns.TIME,
                columns.SERVER._replace(width=115),
                columns.TOOL._replace(width=140),
                columns.OUTCOME,
                columns.a_duration("duration_ms", "Took"),
                Column("message", "Message"),
                Column("note", "Note", 220),
                columns.CHAIN_AT_STEP,
                Column("viewer", "Trace", 60, link="${__value.raw}", words=[_OPEN]),
            ],
            newest_lines(lines + ' | drop note=""', 1000),
            "Time",
        )
        .height(13)
        .no_value(_NOT_FOUND)
    )


def _around() -> AnyPanel:
    lines = stream('event=~"anomaly|diagnosis|log"') + _HAS_THE_ID + _NEAR_THE_STEP
    lines += fields(*FINDING_FIELDS, "level", "message") + formatted(
        kind='{{ or .severity (lower .level) "guess" }}',
        text=f'{{{{ if eq .event "log" }}}}{{{{ .message }}}}\n{ERROR_TEXT}{{{{ else }}}}{FINDING_TEXT}{{{{ end }}}}',
    )
    levels = colours.by_value(colours.SEVERITY | {"error": colours.BAD})
    return tables.events(
        "Findings and server logs",
        "The newest 1,000 with this id, around the same step.",
        [
            columns.TIME,
            columns.STEP,
            columns.SERVER,
            Column("kind", "Level", 90, words=[levels]),
            Column("text", "What happened"),
        ],
        newest_lines(lines, 1000),
        "Time",
    ).height(6)


def _chains() -> AnyPanel:
    first_steps = stream('direction="request"') + _HAS_THE_ID + fields("step") + ' | step="1"'
    ids = [columns.an_id(f"{name.lower()}_id", name) for name in ("Chain", "Trace", "Agent", "Session")]
    return tables.events(
        "Chains",
        "The first steps of the newest 100 chains with this id. A trace or an agent joins chains on all servers.",
        [columns.TIME, *ids, columns.SERVER._replace(width=None), columns.TOOL._replace(width=None)],
        newest_lines(first_steps, 100),
    ).height(6)


def build() -> Dashboard:
    def counted(title: str, description: str, matcher: str, colour: str) -> AnyPanel:
        target = in_range(or_else(count(stream(matcher) + _HAS_THE_ID, AUTO)))
        return tile(
            title, f"{description} with this id, in the time range.", "locale", target, width=8, levels=[(1, colour)]
        )

    boxes = text_box("id", "Chain, trace, agent or session id"), text_box("step", "Around step")
    trace_url = dashboard.QueryVariable("trace_url").datasource(PROMETHEUS).hide(VariableHide.HIDE_VARIABLE)
    trace_url.query("label_values(mcpsight_trace_url, url)").refresh(VariableRefresh.ON_DASHBOARD_LOAD)
    panels = [
        counted("Calls", "Ended calls", ENDED, colours.PLAIN),
        counted("Failures", "Failed calls", FAILED, colours.BAD),
        counted("Findings", "Findings of any severity", 'event="anomaly"', colours.DOUBTFUL),
        _steps(),
        _around(),
        _chains(),
    ]
    return finish(frame("Chain", "What did the agent do?", *boxes, trace_url), panels)
