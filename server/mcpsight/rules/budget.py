"""The rule about objectives: an error budget that is being spent too fast, over a long and a short window at once."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from mcpsight.rules.failures import users_of
from mcpsight.rules.figures import DAY, HOUR, MINUTE, ServerFigures, WindowFigures, added
from mcpsight.rules.rates import leading_cause
from mcpsight.rules.rule import BY_TOOL, Breach, Rule
from mcpsight.settings import Settings
from mcpsight.wording import counted, period, share

_BUDGET_PERIOD = 30 * DAY
_CALLS_FOR_EACH_FAILURE = 3


class _Pair(NamedTuple):
    burn_rate: float
    long: float
    short: float | None
    """It shows that the burning goes on. None stands for the alert window."""


# The pairs of Google's SRE Workbook: 2% of a month's budget in an hour, and 5% in six hours.
_PAIRS = (_Pair(14.4, HOUR, None), _Pair(6, 6 * HOUR, 30 * MINUTE))


def _objectives(server: ServerFigures, settings: Settings) -> dict[str | None, list[WindowFigures]]:
    """A tool with an objective of its own is judged alone, and the others together."""
    found: dict[str | None, list[WindowFigures]] = {}
    for tool, figures in server.tools.items():
        if any("slo" in settings.overrides.get(scope, ()) for scope in ((None, tool), (server.name, tool))):
            found[tool] = [figures]
        else:
            found.setdefault(None, []).append(figures)
    return found


def _burning(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for subject, tools in _objectives(server, settings).items():
        limits = settings.for_tool(server.name, subject)
        if limits.slo and (breach := _burn(subject, tools, limits.slo, limits.alert_min_calls)):
            yield breach


def _burn(subject: str | None, tools: list[WindowFigures], objective: float, fewest: int) -> Breach | None:
    budget = 1 - objective
    for pair in _PAIRS:
        short = added([tool.past.latest(pair.short) if pair.short else tool.recent.counts for tool in tools])
        if short.server_failed <= pair.burn_rate * budget * short.calls:
            continue
        long = added([tool.past.latest(pair.long) for tool in tools])
        # At low traffic a handful of failures would be a high rate.
        if long.server_failed < fewest or long.calls < _CALLS_FOR_EACH_FAILURE * fewest:
            continue
        if (rate := long.server_failed / long.calls / budget) > pair.burn_rate:
            failures = [call for tool in tools for call in tool.recent.failures() if call.blame == "server"]
            cause, about_cause = leading_cause(failures) if failures else (None, "")
            summary = (
                f"{long.server_failed:,} of the last {long.calls:,} calls failed "
                f"({share(long.server_failed, long.calls)}), and the objective of {objective * 100:g}% allows "
                f"{budget * 100:.4g}%. That is {rate:,.1f} times too fast: 30 days' budget would last "
                f"{counted(max(1, round(_BUDGET_PERIOD / rate / HOUR)), 'hour')}.{about_cause}"
            )
            failures.sort(key=attrgetter("time"))
            seen = partial(users_of, *tools)
            return Breach(subject, summary, rate, pair.burn_rate, None, cause, failures, seen, is_of_window=False)
    return None


def _slowed(server: ServerFigures, subject: str | None, settings: Settings) -> str | None:
    recent = added([tool.recent.counts for tool in _objectives(server, settings).get(subject, [])])
    if not recent.calls:
        return None
    return (
        f"The budget is no longer spent too fast. In the last {period(settings.alert_window)}, "
        f"{recent.server_failed:,} of {counted(recent.calls, 'call')} failed."
    )


BUDGET_BURN = Rule(
    id="mcp-budget-burn",
    title="Error budget is burning",
    labels=BY_TOOL,
    when="calls fail 14.4 times as often as `slo` allows for an hour, or 6 times for six hours.",
    steps=("Mend the largest error in `mcpsight report`, or roll back. The report shows how much budget is left.",),
    test=_burning,
    ending=_slowed,
)
