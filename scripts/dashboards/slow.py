"""Where the time went. Only `instrument()` records it."""

from grafana_foundation_sdk.builders import stat

from mcpsight.stack.logql import count, fields, labelled, stream, total

from . import colours, steps
from .panels import named, tile
from .queries import AUTO, CALLS, SERVER, formatted, in_range

PLACE = "{{ with .slow_in }}in {{ . }}, {{ end }}{{ with .slow_at }}at {{ . }}{{ end }}"


def _leading(title: str, description: str, unit: str, query: str, nothing: str) -> stat.Panel:
    target = in_range(f"{query} or on () {labelled('vector(0)', 'place', nothing)}")
    none = colours.worded(0, "None", colours.QUIET), colours.if_missing("None", colours.QUIET, "nan")
    return named(tile(title, description, unit, target, width=12, words=none))


def leading_place() -> stat.Panel:
    sampled = CALLS + ' |= `"slow_at"`' + fields("slow_at", "slow_in") + ' | slow_at!=""'
    panel = _leading(
        "Where slow calls wait",
        "The line where most calls of a second or more spent their time, and its share of them. Needs instrument().",
        "percentunit",
        count(sampled + formatted(place=PLACE), AUTO, "place"),
        "slow calls with a known line",
    )
    # In LogQL the total would read every call again. Here, the running total of the largest row is the whole.
    calls = "Value #A"
    largest = [steps.sort(calls), steps.running_total("all", calls), steps.sort("all", descending=True)]
    # The ratio has no name, since the tile would show that in place of the row's labels.
    share = [steps.first_row(), steps.ratio("", calls, "all"), steps.drop(calls, "all")]
    return panel.decimals(0).transformations([*largest, *share])


def blocked_loop() -> stat.Panel:
    blocks = stream('event="anomaly"', SERVER) + fields("anomaly", "slow_at") + ' | anomaly="blocked_loop"'
    culprit = "{{ with .tool_name }}by {{ . }}{{ else }}outside any tool{{ end }}"
    blocks += formatted(place=culprit + "{{ with .slow_at }}, at {{ . }}{{ end }}")
    return _leading(
        "Event loop blocked",
        "The tool and line that held the server's event loop longest, in all, whichever tool is chosen. Other calls "
        "waited for it before they were recorded, so their clients saw longer times than these graphs show.",
        "ms",
        f"topk(1, {total('duration_ms', blocks, AUTO, 'place')})",
        "blocks of a second or more",
    ).thresholds(colours.rising((1, colours.DOUBTFUL)))
