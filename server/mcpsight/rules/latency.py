"""The rule about slow calls: against the fixed limit, and against what is usual for the tool."""

from collections.abc import Iterator

from mcpsight.model.findings import Finding
from mcpsight.rules.figures import DAY_BEFORE, NOTICEABLE_MS, POLLED_WITHIN, Figures, ServerFigures
from mcpsight.rules.judging import as_of_last_call
from mcpsight.rules.logql import BY_TOOL, ENDED, TIMED, all_of, count, fields, first_of, number, quantile, span, unless
from mcpsight.rules.rule import WHOLE, Breach, Detail, Rule
from mcpsight.rules.scopes import Limit, Scope, limit_for
from mcpsight.settings import Settings

_FEWEST_FOR_A_HABIT = 10
_OVER_HABIT = 2
"""Above the fixed limit, p95 must also be this many times the usual."""
_SHARP = 4
"""Below it, this many times the usual is a slowdown."""
FEWEST_NOTICEABLE = 3
"""One slow call, such as the first after a start, can make the p95 of a few."""


def tells_of_polling(finding: Finding) -> bool:
    return (finding.anomaly, finding.severity, finding.rule, finding.cause) == ("loop", "info", "same_call", None)


def _verdict(figures: Figures, limit: Limit) -> str | None:
    recent, usual, p95, limit_ms = figures.recent, figures.usual, figures.recent.p95_ms, limit.above * 1000
    if p95 is None or recent.timed < limit.min_calls:
        return None
    usual_ms = usual.p95_ms if usual.timed >= _FEWEST_FOR_A_HABIT else None
    said = f"p95 was {p95:,.0f} ms over {recent.timed:,} calls"
    if p95 > limit_ms:
        # A tool that is polled may block on purpose. Its history will tell, once it has one.
        is_excused = figures.is_polled if usual_ms is None else p95 / _OVER_HABIT <= usual_ms
        if is_excused and not limit.is_chosen:
            return None
        usually = "" if usual_ms is None else f" In the day before, it was {usual_ms:,.0f} ms."
        return f"{said}; the limit is {limit_ms:,.10g} ms.{usually}"
    noticeable = p95 > NOTICEABLE_MS and recent.noticeable >= FEWEST_NOTICEABLE
    if noticeable and not limit.is_chosen and usual_ms is not None and p95 / _SHARP > usual_ms:
        return f"{said}, more than {_SHARP} times the {usual_ms:,.0f} ms of the day before."
    return None


def _slow_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for tool, figures in server.tools.items():
        if figures.recent.p95_ms and (said := _verdict(figures, limit_for(settings, "alert_p95", server.name, tool))):
            yield Breach(tool, said, figures.recent.slow_chain)


def _usual_p95(scope: Scope) -> str:
    return quantile(0.95, scope.lines(ENDED) + TIMED, by=BY_TOOL, **DAY_BEFORE)


def _slow_tools_query(scope: Scope) -> str:
    timed = scope.lines(ENDED) + TIMED + ' | duration_ms!=""'
    p95 = quantile(0.95, timed, scope.recent, BY_TOOL)

    def above(milliseconds: float) -> str:
        def over(window: str) -> str:
            return f"{quantile(0.95, timed, window, BY_TOOL)} > {number(milliseconds)}"

        return all_of(over(scope.recent), as_of_last_call(over, timed, scope.window, BY_TOOL))

    enough, over_limit = f"{count(timed, scope.recent, BY_TOOL)} >= {scope.limit.min_calls}", scope.limit.above * 1000
    if scope.limit.is_chosen:
        return all_of(above(over_limit), enough)
    several = f"{count(f'{timed} | duration_ms > {NOTICEABLE_MS}', scope.recent, BY_TOOL)} >= {FEWEST_NOTICEABLE}"
    least_excuse = first_of(
        f"{above(over_limit)} / {_OVER_HABIT}", f"{all_of(above(NOTICEABLE_MS), several)} / {_SHARP}"
    )
    habit = all_of(_usual_p95(scope), f"{count(timed, by=BY_TOOL, **DAY_BEFORE)} >= {_FEWEST_FOR_A_HABIT}")
    polls = scope.lines('event="anomaly"') + fields("anomaly", "severity", "rule", "cause")
    polls += ' | anomaly="loop" | severity="info" | rule="same_call" | cause=""'
    # With no history there is nothing to be slower than, and only polling excuses passing the limit.
    usual = first_of(habit, unless(f"({p95} > {number(over_limit)}) * 0", count(polls, span(POLLED_WITHIN), BY_TOOL)))
    return all_of(p95, enough, f"{least_excuse} > {usual}")


def _by_limit(over: str, under: str) -> str:
    """A label is text, and parseDuration is the one way that a template has to read a number."""
    limit = '(parseDuration (print (reReplaceAll "[.].*" "" $labels.above) "s"))'
    return f"{{{{ if gt .Value {limit} }}}}{over}{{{{ else }}}}{under}{{{{ end }}}}"


LATENCY = Rule(
    id="mcp-latency-p95",
    title="Tool is slow",
    by=BY_TOOL,
    when="a tool's 95th percentile is above `alert_p95` and twice its usual, or above 1 s and four times its usual. "
    "Calls that waited for the client or ran as a task are left out.",
    steps=(
        "Open the message's link, and see whether all calls became slower, or a few became very slow.",
        "If all, check what the tool depends on. If a few, open the chains of the slowest calls.",
        "Many `cancelled` calls of one duration show the client's timeout.",
        "To judge the tool by a fixed limit alone, give it its own `alert_p95`.",
    ),
    summary=f"p95 was {WHOLE} ms over WINDOW"
    + _by_limit(". The limit is {{ $labels.limit }}.", f", more than {_SHARP} times its usual."),
    link={"p95_limit": _by_limit("{{ $labels.above }}", str(NOTICEABLE_MS))},
    expression=_slow_tools_query,
    test=_slow_tools,
    setting="alert_p95",
    can_wait=True,
    details=(Detail("usual", _usual_p95, f" In the day before, it was {WHOLE} ms."),),
)
