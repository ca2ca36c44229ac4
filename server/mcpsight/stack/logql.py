"""The LogQL that alert rules and dashboards share, so that they count alike."""

import json
import re
from collections.abc import Iterable

ENDED = 'direction=~"response|error"'
FAILED = 'direction="error"'
SERVER_FAILED = 'direction="error", blame!="caller"'
LIVE = 'history!="true"'
"""Leaves out what was already old when it was imported."""
SERVERS_FAULT = ' | blame!="caller"'
# Promtail gives every failure a `blame` label. The events of 0.1 name no cause, so there the label stands for one.
OR_DEFAULT_CAUSE = (
    ' | label_format cause=`{{ if .cause }}{{ .cause }}{{ else if eq .blame "caller" }}bad_request'
    "{{ else }}unknown{{ end }}`"
)
WITH_CAUSE = ' | json cause | __error__=""' + OR_DEFAULT_CAUSE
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


def stream(*matchers: str) -> str:
    return "{" + ", ".join(['job="mcp_debug"', *matchers]) + "}"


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


def labelled(query: str, name: str, value: str) -> str:
    return f'label_replace({query}, "{name}", {quoted(value)}, "", "")'
