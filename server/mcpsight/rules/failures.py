"""The rules about tool calls that fail."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from operator import attrgetter

from mcpsight.model.calls import Call
from mcpsight.rules.figures import MINUTE, CallCounts, ServerFigures, WindowFigures, added, agent_of
from mcpsight.rules.limits import Limit, limit_for
from mcpsight.rules.rates import (
    breaks,
    is_more_than_usual,
    is_nearly_all,
    is_over,
    leading_cause,
    mostly_mistakes,
    over_limit,
    say_recovered,
    say_usual,
    servers_failures,
)
from mcpsight.rules.rule import BY_SERVER, BY_TOOL, Breach, Rule
from mcpsight.settings import Settings, ToolSettings
from mcpsight.wording import period, share

_SHORTEST_RUN = 5
_RUN_LASTS = 60
"""Failures closer together than this may be one batch, or one brief fault."""
_RUN_BY_CHANCE = 0.001
_FEWEST_SPREAD, _FEWEST_TOOLS = 3, 2
_MOST = 0.5
_FEWEST_ARGUMENTS = _FEWEST_AGENTS = 3
_AGAINST_THE_TOOL_LIST = ("invalid_arguments", "unknown_tool")


def users_of(*tools: WindowFigures) -> int:
    return len({user for tool in tools for user in tool.recent.users()})


def _failing_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for tool, figures in server.tools.items():
        if figures.recent.counts.failed or figures.run:
            limit = limit_for(settings, "alert_error_rate", server.name, tool)
            if breach := _over_limit(tool, figures, limit) or _one_error(tool, figures, limit):
                yield breach._replace(users_seen=partial(users_of, figures))
            elif breach := _run(tool, figures, limit):
                yield breach


def _over_limit(tool: str, figures: WindowFigures, limit: Limit) -> Breach | None:
    recent = figures.recent.counts
    if not is_over(recent.server_failed, recent.calls, limit):
        return None
    failures, usual = servers_failures(figures.recent), figures.past.usual()
    is_broken = breaks(len(failures), recent.calls, usual, limit)
    return over_limit(tool, failures, recent, usual, limit) if is_broken else None


def _one_error(tool: str, figures: WindowFigures, limit: Limit) -> Breach | None:
    """One error that hits most calls, whoever is blamed. Blame is a guess from words, and must not hide an outage."""
    recent, limit = figures.recent.counts, limit._replace(above=max(limit.above, _MOST))
    if not is_over(recent.failed, recent.calls, limit):
        return None
    alike = defaultdict(list)
    for call in figures.recent.failures():
        if call.error_group and not call.repeats_argument:
            alike[call.error_group].append(call)
    same: list[Call] = max(alike.values(), key=len, default=[])
    if not is_over(len(same), recent.calls, limit):
        return None
    is_plain_mistake = same[-1].error_type in _AGAINST_THE_TOOL_LIST or same[-1].cause == "not_found"
    if is_plain_mistake and _is_misused(figures, limit):
        return None
    usual = figures.past.usual()
    arguments = len({call.args_hash for call in same})
    is_new = is_more_than_usual(len(same), recent.calls, usual.failed, usual.calls)
    is_shown = arguments >= _FEWEST_ARGUMENTS or usual.calls >= limit.min_calls
    is_one_users = same[0].user and all(call.user == same[0].user for call in same) and users_of(figures) > 1
    if is_one_users or not (is_shown and (is_new or is_nearly_all(len(same), recent.calls, limit))):
        return None
    cause, about_cause = leading_cause(same)
    summary = f"{len(same):,} of {recent.calls:,} calls failed ({share(len(same), recent.calls)}) with the same error"
    summary += f", for {arguments:,} different arguments." if arguments > 1 else "."
    summary += about_cause + say_usual(usual.failed, usual.calls)
    usual_rate = usual.failed / usual.calls if usual.calls else None
    return Breach(tool, summary, len(same) / recent.calls, limit.above, usual_rate, cause, same)


def _run_length(limit: Limit) -> float:
    """A tool that the user allows to fail often has longer runs by chance."""
    if limit.above >= 1:
        return math.inf
    by_chance = math.ceil(math.log(_RUN_BY_CHANCE, limit.above)) if limit.above else 0
    return max(_SHORTEST_RUN, by_chance, limit.min_calls if limit.min_calls > ToolSettings().alert_min_calls else 0)


def _run(tool: str, figures: WindowFigures, limit: Limit) -> Breach | None:
    run = figures.run
    if len(run) < _run_length(limit) or (seconds := run[-1].time - run[0].time) < _RUN_LASTS:
        return None
    (cause, about_cause), usual = leading_cause(run), figures.past.usual()
    summary = f"{len(run):,} calls in a row failed, over {period(round(seconds / MINUTE) * MINUTE)}."
    summary += about_cause + say_usual(usual.server_failed, usual.calls)
    usual_rate = usual.server_failed / usual.calls if usual.calls else None
    return Breach(tool, summary, 1, limit.above, usual_rate, cause, run, is_of_window=False)


def _is_misused(figures: WindowFigures, limit: Limit) -> bool:
    recent = figures.recent.counts
    if not is_nearly_all(recent.failed, recent.calls, limit):
        return False
    failures = figures.recent.failures()
    # An agent that looks for files that do not exist is at work, and its errors repeat what it asked for.
    guesses = [
        call
        for call in failures
        if call.repeats_argument and call.blame != "server" and call.error_type not in _AGAINST_THE_TOOL_LIST
    ]
    return len(guesses) <= len(failures) / 2 or _is_new_for_everybody(guesses, figures.past.usual(), limit)


def _is_new_for_everybody(failures: Sequence[Call], usual: CallCounts, limit: Limit) -> bool:
    used_to_work = usual.calls >= limit.min_calls and usual.failed / usual.calls < _MOST
    return used_to_work and len({call.user or agent_of(call) for call in failures}) >= _FEWEST_AGENTS


def _misused_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    for tool, figures in server.tools.items():
        if figures.recent.counts.failed:
            limit = limit_for(settings, "alert_error_rate", server.name, tool)
            if _is_misused(figures, limit) and not any(
                test(tool, figures, limit) for test in (_over_limit, _one_error, _run)
            ):
                yield mostly_mistakes(tool, figures)._replace(users_seen=partial(users_of, figures))


def _failing_across_tools(server: ServerFigures, settings: Settings) -> Iterator[Breach]:
    limit = limit_for(settings, "alert_error_rate", server.name, None)
    seldom = {tool: each for tool, each in server.tools.items() if each.recent.counts.calls < limit.min_calls}
    if sum(each.recent.counts.server_failed for each in seldom.values()) < _FEWEST_SPREAD:
        return
    alike = [tool for tool in server.tools if limit_for(settings, "alert_error_rate", server.name, tool) == limit]
    rare = [seldom[tool] for tool in alike if tool in seldom]
    by_tool = [found for each in rare if each.recent.counts.failed and (found := servers_failures(each.recent))]
    failures = sorted((call for found in by_tool for call in found), key=attrgetter("time"))
    recent = added([each.recent.counts for each in rare])
    if (
        len(failures) < _FEWEST_SPREAD
        or len(by_tool) < _FEWEST_TOOLS
        or not is_over(len(failures), recent.calls, limit)
    ):
        return
    usual = added([server.tools[tool].past.usual() for tool in alike])
    if breaks(len(failures), recent.calls, usual, limit):
        breach = over_limit(None, failures, recent, usual, limit)
        summary = f"{breach.summary} It concerns {len(by_tool):,} tools."
        yield breach._replace(summary=summary, users_seen=partial(users_of, *rare))


def _recent(server: ServerFigures, tool: str | None) -> CallCounts:
    return added([each.recent.counts for name, each in server.tools.items() if tool in (None, name)])


def _tool_recovered(server: ServerFigures, tool: str | None, settings: Settings) -> str | None:
    recent, limit = _recent(server, tool), limit_for(settings, "alert_error_rate", server.name, tool)
    return say_recovered(recent.server_failed, recent.calls, limit, settings.alert_window)


def _server_recovered(server: ServerFigures, _: str | None, settings: Settings) -> str | None:
    """Tools that fail on, and now have calls enough for alerts of their own, are no recovery."""
    recent, limit = _recent(server, None), limit_for(settings, "alert_error_rate", server.name, None)
    if is_over(recent.server_failed, recent.calls, limit) and any(_failing_tools(server, settings)):
        return None
    return say_recovered(recent.server_failed, recent.calls, limit, settings.alert_window)


def _fewer_mistakes(server: ServerFigures, tool: str | None, settings: Settings) -> str | None:
    recent, fewest = _recent(server, tool), settings.for_tool(server.name, tool).alert_min_calls
    if recent.calls < fewest:
        return None
    return (
        f"In the last {period(settings.alert_window)}, {recent.failed - recent.server_failed:,} of {recent.calls:,} "
        "calls were mistakes."
    )


ERROR_RATE = Rule(
    id="mcp-error-rate",
    title="Tool is failing",
    labels=BY_TOOL,
    when="more of a tool's calls fail by the server's fault than `alert_error_rate` allows, or five in a row do, or "
    "one error hits most.",
    steps=(
        "Open the example's chain, and the line that the message names.",
        "For `upstream`, `timeout` or `rate_limited`, check what the tool depends on. For `denied`, check the "
        "server's own key. For `bug`, see whether a new version began it.",
        "If it fails by nature, give it its own `alert_error_rate`.",
    ),
    unit="share",
    test=_failing_tools,
    ending=_tool_recovered,
)
SERVER_ERROR_RATE = Rule(
    id="mcp-server-error-rate",
    title="Calls are failing across tools",
    labels=BY_SERVER,
    when="the tools with too few calls to be judged alone are, together, over `alert_error_rate`.",
    steps=("Look for what the failing tools share: a database, a key, the network, or a new version.",),
    unit="share",
    test=_failing_across_tools,
    ending=_server_recovered,
)
CALLER_ERRORS = Rule(
    id="mcp-caller-errors",
    title="Nearly every call is a mistake",
    labels=BY_TOOL,
    when="nine in ten of a tool's calls fail by the caller's mistake.",
    steps=(
        "If the tool's schema has changed, restart the clients. Otherwise make its description clearer.",
        "`_other` stands for tools that do not exist: a client has an old list, or the model invents names.",
        "If it fails by nature, set its `alert_error_rate` to 1.",
    ),
    unit="share",
    test=_misused_tools,
    ending=_fewer_mistakes,
)
