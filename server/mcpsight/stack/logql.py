"""The LogQL that alert rules and dashboards share, so that they count alike."""

import json
import re
from collections.abc import Iterable

JOB = "mcp_debug"
ENDED = 'direction=~"response|error"'
FAILED = 'direction="error"'
SERVER_FAILED = 'direction="error", blame!="caller"'
"""Short enough for the rules to repeat. A line that an older pipeline stored has no such label, and is the server's."""
_MISTAKES = "invalid_arguments|unknown_tool"
SERVERS_FAULT = (
    ' | json blame, error_type | __error__="" | blame!="caller"' + f' | blame!="" or error_type!~"{_MISTAKES}"'
)
"""Of failed lines, keeps those with the server's blame. An older event has only `error_type` to go by."""
WITH_CAUSE = (
    ' | json cause, error_type | __error__="" | label_format cause=`{{ if .cause }}{{ .cause }}'
    '{{ else if eq .error_type "invalid_arguments" "unknown_tool" }}bad_request{{ else }}unknown{{ end }}`'
)
TIMED = ' | waited!="true"'
BY_TOOL = "server, tool_name"
_TIME = " | label_format time=`{{ __timestamp__ | unixEpochMillis }}`"


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def any_of(names: Iterable[str]) -> str:
    return quoted("|".join(re.escape(name) for name in sorted(names)))


def server_label(name: str) -> str:
    """A server's name as promtail/config.yaml writes it in the label."""
    return re.sub(r"[`\x00-\x1f\x7f-\x9f\ufffd]", "_", name)[:128]


def number(value: float) -> str:
    return f"{value:.9f}".rstrip("0").rstrip(".")


def span(seconds: float) -> str:
    milliseconds = max(1, round(seconds * 1000))
    units = {"h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
    return next(f"{milliseconds // size}{unit}" for unit, size in units.items() if milliseconds % size == 0)


def stream(*matchers: str, job: str = JOB) -> str:
    return "{" + ", ".join([f"job={quoted(job)}", *matchers]) + "}"


def fields(*names: str) -> str:
    """Stages that turn just these fields into labels, and pass over a line that cannot be parsed."""
    return f' | json {", ".join(names)} | __error__=""'


def _range(window: str, ago: str) -> str:
    return f"[{window}] offset {ago}" if ago else f"[{window}]"


def count(lines: str, window: str, by: str = "", ago: str = "") -> str:
    return f"sum by ({by}) (count_over_time({lines} {_range(window, ago)}))"


def quantile(share: float, lines: str, window: str, by: str = "", of: str = "duration_ms", ago: str = "") -> str:
    # Grouping must be inside: an outer avg or max would combine the quantiles of single lines.
    return f"quantile_over_time({share}, {_values(of, lines)} {_range(window, ago)}) by ({by})"


def total(field: str, lines: str, window: str, by: str = "") -> str:
    return f"sum by ({by}) (sum_over_time({_values(field, lines)} [{window}]))"


def largest(field: str, lines: str, window: str, by: str, ago: str = "") -> str:
    return f"max_over_time({_values(field, lines)} {_range(window, ago)}) by ({by})"


def first_time(lines: str, window: str, by: str) -> str:
    """In milliseconds since 1970."""
    return f"min_over_time({_values('time', lines + _TIME)} [{window}]) by ({by})"


def last_time(lines: str, window: str, by: str) -> str:
    return largest("time", lines + _TIME, window, by)


def _values(field: str, lines: str) -> str:
    return f'{lines} | unwrap {field} | __error__=""'


def all_of(*queries: str) -> str:
    """The values of the first, for the series that all have."""
    return "(" + " and ".join(f"({query})" for query in queries) + ")"


def first_of(*queries: str) -> str:
    """For each series, its value in the first that has it."""
    return "(" + " or ".join(f"({query})" for query in queries) + ")"


def unless(query: str, excuse: str, on: str = "") -> str:
    return f"(({query}) unless{f' on ({on})' if on else ''} ({excuse}))"


def labelled(query: str, name: str, value: str) -> str:
    return f'label_replace({query}, "{name}", {quoted(value)}, "", "")'
