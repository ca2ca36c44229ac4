from grafana_foundation_sdk.builders import stat, table
from grafana_foundation_sdk.models.dashboard import Dashboard

from mcpsight.rules import RULES
from mcpsight.stack.logql import BY_TOOL, count, fields

from . import colours, columns, tables
from .board import BY_SERVER, BY_TOOL_NAME, finish, frame
from .columns import Column
from .panels import bars, calls_tile, tile
from .queries import (
    AUTO,
    CALLS,
    ERROR_TEXT,
    FINDINGS,
    about,
    count_by_step,
    formatted,
    in_range,
    newest_lines,
    or_else,
    over_time,
)
from .slow import PLACE

FINDING_FIELDS = (
    "anomaly",
    "severity",
    "summary",
    "changes",
    "error_type",
    "error_message",
    "model",
    "slow_at",
    "slow_in",
)
# A description goes through %q, which shows line breaks and invisible characters for what they are.
FINDING_TEXT = (
    '{{ if eq .event "diagnosis" }}A model\'s guess{{ with .model }} ({{ . }}){{ end }}: {{ end }}{{ .summary }}'
    f"{{{{ if or .error_type .error_message }}}}\n{ERROR_TEXT}{{{{ end }}}}"
    f"{{{{ if not (contains .slow_at .summary) }}}}\nIt waited {PLACE}.{{{{ end }}}}"
    "{{ with .changes }}{{ range fromJson . }}\n"
    '{{ .name }}, {{ .field }} before: {{ printf "%q" .old }}\n{{ .name }}, {{ .field }} now: {{ printf "%q" .new }}'
    "{{ end }}{{ end }}"
)
_KIND = Column("anomaly", "Finding", 150, words=colours.in_words({kind: None for rule in RULES for kind in rule.kinds}))
_SEVERITY = Column("severity", "Severity", 90, words=[colours.by_value(colours.SEVERITY)])


def _serious(anomaly: str) -> str:
    return f'{FINDINGS} | anomaly=~"{anomaly}" | severity!="info"'


def _tile(title: str, description: str, query: str, colour: str = colours.DOUBTFUL) -> stat.Panel:
    text = f"{description} Those of severity info are left out."
    return tile(title, text, "locale", in_range(or_else(query)), width=3, levels=[(1, colour)])


def _list(title: str, description: str, severity: str) -> table.Panel:
    lines = about("anomaly|diagnosis") + fields(*FINDING_FIELDS, "step") + f" | {severity}"
    lines += formatted(text=FINDING_TEXT, chain_id="{{ or .chain_id .session_id }}")
    shown = [columns.TIME, _SEVERITY, _KIND, columns.SERVER, columns.TOOL, Column("text", "What happened")]
    shown += [columns.CHAIN_AT_STEP, columns.STEP]
    return tables.events(title, f"The newest 200. {description}", shown, newest_lines(lines, 200))


def build() -> Dashboard:
    # One call can be reported twice: while it hangs, and when it then fails.
    hung = f"count({count(_serious('hung_call|hung_call_resolved'), AUTO, 'span_id')})"
    panels = [
        _tile("Crashes", "Servers that died under their client.", count(_serious("crash"), AUTO), colours.BAD),
        _tile("Loops", "Agents that were stuck, and got nowhere by trying again.", count(_serious("loop"), AUTO)),
        _tile("Hangs", "Calls that hung for long, or hung and did not succeed.", hung),
        _tile("Blocked loops", "Calls that held a server's event loop.", count(_serious("blocked_loop"), AUTO)),
        _tile("Drift", "Tool lists that changed within a session.", count(_serious("drift"), AUTO)),
        _tile("Violations", "Messages that can break a client.", count(_serious("violation"), AUTO)),
        _tile("Large replies", "Results too large for a model's context.", count(_serious("large_reply"), AUTO)),
        calls_tile(
            "Calls that ended in the time range. With none, a zero beside this says little.",
            in_range(or_else(count(CALLS, AUTO))),
            3,
        ),
        _list(
            "Warnings and critical findings",
            "An id leads to the steps around the finding. Read a changed description with care: "
            "the model takes it as instructions.",
            'severity!="info"',
        ).height(11),
        bars(
            "Findings over time",
            "Findings of every severity.",
            over_time(count_by_step(FINDINGS, "severity"), "{{severity}}"),
            width=12,
            series=colours.SEVERITY,
        ),
        tables.totals(
            "Findings by tool",
            "Findings of every severity in the time range, grouped.",
            [columns.SERVER, columns.TOOL._replace(width=None), _KIND, _SEVERITY, columns.a_count("Value #A", "Count")],
            in_range(count(FINDINGS, AUTO, f"{BY_TOOL}, anomaly, severity")),
            sort="-Count",
        )
        .span(12)
        .height(7),
        _list(
            "Notes",
            "Findings that alert nobody, such as polling, or a slow call that went on to succeed.",
            'severity="info"',
        ).height(6),
    ]
    return finish(frame("Findings", "What is going wrong quietly?", BY_SERVER, BY_TOOL_NAME), panels)
