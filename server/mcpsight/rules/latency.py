"""The rule about slow calls: against the fixed limit, and against what is usual for the tool."""

from collections.abc import Iterator, Sequence
from functools import partial

from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.rules.failures import users_of
from mcpsight.rules.figures import NOTICEABLE_MS, ServerFigures, WindowFigures, agent_of, took_ms
from mcpsight.rules.limits import Limit, limit_for
from mcpsight.rules.rule import BY_TOOL, Breach, Rule
from mcpsight.settings import Settings
from mcpsight.wording import period

_FEWEST_FOR_A_BASELINE = 10
_OVER_USUAL = 2
"""Above the fixed limit, p95 must also be this many times the usual."""
_SHARP = 4
"""Below it, this many times the usual is a slowdown."""
_FEWEST_NOTICEABLE = 3
"""One slow call, such as the first after a start, can make the p95 of a few."""


def tells_of_polling(finding: Finding) -> bool:
    return (finding.anomaly, finding.severity, finding.rule, finding.cause) == ("loop", "info", "same_call", None)


def _is_long_polling(slow: Sequence[Call], figures: WindowFigures, limit: Limit) -> bool:
    """A tool may block on purpose for agents that poll it. That excuses no wait of the other agents."""
    others = sum(agent_of(call) not in figures.pollers for call in slow)
    return others < min(limit.min_calls, len(slow) / 2)


def _verdict(tool: str, figures: WindowFigures, limit: Limit) -> Breach | None:
    recent, limit_ms = figures.recent, limit.above * 1000
    if (p95 := recent.p95_ms) is None or recent.timed < limit.min_calls or p95 <= min(limit_ms, NOTICEABLE_MS):
        return None
    timed_before, usual_ms = figures.past.usual_p95()
    usual_ms = usual_ms if timed_before >= _FEWEST_FOR_A_BASELINE else None
    summary = f"p95 was {p95:,.0f} ms over {recent.timed:,} calls"
    if p95 > limit_ms:
        if not limit.is_chosen and usual_ms is not None and p95 <= _OVER_USUAL * usual_ms:
            return None
        slow = recent.slower_than(limit_ms)
        if not limit.is_chosen and usual_ms is None and _is_long_polling(slow, figures, limit):
            return None
        summary += f"; the limit is {limit_ms:,.10g} ms."
        summary += "" if usual_ms is None else f" In the day before, it was {usual_ms:,.0f} ms."
    elif limit.is_chosen or usual_ms is None or p95 <= _SHARP * usual_ms:
        return None
    elif len(slow := recent.slower_than(limit_ms := NOTICEABLE_MS)) >= _FEWEST_NOTICEABLE:
        summary += f", more than {_SHARP} times the {usual_ms:,.0f} ms of the day before."
    else:
        return None
    if len(slow) < (recent.timed - 1) // 20 or not slow:  # An outage explains the others.
        return None
    slowest_last = sorted(slow, key=lambda call: took_ms(call) or 0)
    return Breach(tool, summary, p95, limit_ms, usual_ms, None, slowest_last, partial(users_of, figures))


def _slow_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for tool, figures in server.tools.items():
        if figures.recent.p95_ms and (
            breach := _verdict(tool, figures, limit_for(settings, "alert_p95", server.name, tool))
        ):
            yield breach


def _fast_again(server: ServerFigures, tool: str | None, settings: Settings) -> str | None:
    figures, limit = server.tools.get(tool or ""), limit_for(settings, "alert_p95", server.name, tool)
    calls, p95 = (figures.recent.counts.calls, figures.recent.p95_ms) if figures else (0, None)
    if calls < limit.min_calls:
        return None
    lately = f"In the last {period(settings.alert_window)}, p95 was"
    if p95 is None:
        return f"{lately} under {min(limit.above * 1000, NOTICEABLE_MS):,.10g} ms."
    return f"{lately} {p95:,.0f} ms, which is {'usual for it' if p95 > limit.above * 1000 else 'within the limit'}."


LATENCY = Rule(
    id="mcp-latency-p95",
    title="Tool is slow",
    labels=BY_TOOL,
    when="a tool's p95 is above `alert_p95` and twice its usual, or above 1 s and four times its usual.",
    steps=(
        "Check what the line in the message waits for. Without a line, open the slowest call's chain.",
        "To judge the tool by a fixed limit alone, give it its own `alert_p95`.",
    ),
    unit="ms",
    test=_slow_tools,
    ending=_fast_again,
)
