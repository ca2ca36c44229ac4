"""`report` in the terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from rich.console import Console
from rich.text import Text

from mcpsight.privacy import printable
from mcpsight.query.breakdown import CALLER_FIELDS, CallerFigures
from mcpsight.query.figures import ToolFigures, Totals
from mcpsight.query.groups import FailureGroup, FindingGroup
from mcpsight.query.report import ContextCost, GapGroup, Report
from mcpsight.settings import Settings
from mcpsight.views.status import Availability, Downtime, ServiceStatus
from mcpsight.views.terminal.text import (
    HOW_TO_RECORD,
    about_exception,
    about_finding,
    details,
    kind,
    plain,
    short_id,
    show_trace_link,
    subject,
    table,
    terminal,
)
from mcpsight.wording import (
    CUT_TO_FIT,
    WAIT_IS_UNSEEN,
    advice_to_set_is_error,
    availability,
    counted,
    duration,
    error_rate,
    error_title,
    in_words,
    length_of_time,
    local_span,
    local_time,
    share,
    size,
    slow_place,
    who_is_hit,
    whose_failure,
)

Item = TypeVar("Item")

_MOST_GROUPS = 20
_MOST_TOOLS = 50
_MOST_COSTS = 10
_MOST_HINTS = 5
_MOST_CALLERS = 30
_BY_CALLER = ["Calls", "Share", "Server errors", "Caller mistakes", "p95", "Reply size"]


def show_report(
    report: Report, filtered: bool, where: str, status: ServiceStatus | None = None, settings: Settings | None = None
) -> None:
    console, status = terminal(), status or ServiceStatus()
    _opening(console, report, status, filtered, where, bool(report.findings or report.failed_requests))
    _outages(console, status.outages)
    _objectives(console, status.objectives)
    _gaps(console, report.gaps)
    show_findings(console, report.findings, settings)
    _failures(console, "Errors", report.failures, settings)
    _failures(console, "Other requests that failed", report.failed_requests, settings)
    _latency(console, report.tools)
    _context(console, report.context)


def show_breakdown(
    totals: Totals, status: ServiceStatus, by: str, rows: Sequence[CallerFigures], filtered: bool, where: str
) -> None:
    console = terminal()
    _opening(console, totals, status, filtered, where)
    shown = table([printable(by.capitalize() if by in CALLER_FIELDS else by)], _BY_CALLER)
    for row in section(console, f"By {printable(by)}", rows, _MOST_CALLERS):
        shown.add_row(
            Text("(not known)", "dim") if row.name is None else plain(row.name),
            f"{row.calls:,}",
            share(row.calls, totals.calls),
            _part_of(row.errors - row.caller_errors, row.calls, "red"),
            _part_of(row.caller_errors, row.calls, "yellow"),
            duration(row.p95_ms),
            size(row.reply_bytes),
        )
    if rows:
        console.print(shown)


def _opening(
    console: Console, totals: Totals, status: ServiceStatus, filtered: bool, where: str, has_more: bool = False
) -> None:
    show_down(console, status.down)
    if totals.calls or totals.unended or status.outages or has_more:
        console.print(headline(totals, status.open_calls))
    elif filtered:
        console.print("No calls match. Try fewer filters.")
    else:
        console.print(plain(f"No calls are recorded in {where}. {HOW_TO_RECORD}"))
    show_caveats(console, totals)


def show_down(console: Console, down: Sequence[Downtime]) -> None:
    for outage in down[:_MOST_GROUPS]:
        title = plain(f"{outage.server} is down, since {local_time(outage.since)}", "bold red")
        console.print(Text.assemble(("DOWN", "bold reverse red"), "  ", title))
        details(console, [outage.summary, plain(outage.silence or "", "dim")], 6)
    if more := down[_MOST_GROUPS:]:
        console.print(f"And {counted(len(more), 'more server')}, which `report --json` has.", style="bold red")


def headline(totals: Totals, open_calls: int | None = None) -> Text:
    """`open_calls` says how many of the calls with no end are still running, if that is known."""
    parts = [counted(totals.calls, "call")]
    parts += [error_rate(totals.calls, totals.server_errors, totals.caller_errors)] if totals.calls else []
    if open_calls is None:
        parts += [f"{totals.unended:,} with no reply"] if totals.unended else []
    else:
        lost = totals.unended - open_calls
        parts += [f"{open_calls:,} with no reply yet"] if open_calls else []
        parts += [f"{lost:,} lost when a recorder was killed"] if lost > 0 else []
    when = f"  {local_span(totals.first, totals.last)}" if totals.first and totals.last else ""
    return Text.assemble((", ".join(parts), "bold"), (when, "dim"))


def show_caveats(console: Console, totals: Totals) -> None:
    if skipped := totals.skipped_lines:
        advice = "each must be one whole event, in UTF-8 JSON"
        console.print(f"Skipped {counted(skipped, 'line')}: {advice}.", style="yellow")
    if dropped := totals.dropped_events:
        console.print(f"Missing {counted(dropped, 'event')}, so these figures may be too low.", style="yellow")


def _outages(console: Console, outages: Sequence[Downtime]) -> None:
    for outage in section(console, "Outages", outages, _MOST_GROUPS):
        when = f"{local_time(outage.since)} to {local_time(outage.until) if outage.until else 'now'}"
        length = Text(f"  down for {length_of_time(outage.seconds)}", "red")
        console.print(subject(outage.server, None) + length + plain(f"  {when}", "dim"))
        details(console, [outage.summary if outage.until else None])


def _objectives(console: Console, objectives: Sequence[Availability]) -> None:
    shown = table(["Server", "Tool"], ["Calls", "Objective", "Availability", "Budget left", "Time down"])
    for each in section(console, "Objectives, over 30 days", objectives, _MOST_GROUPS):
        left = each.budget_left
        shown.add_row(
            plain(each.server),
            plain(each.tool_name) if each.tool_name else Text("(all)", "dim"),
            f"{each.calls:,}",
            availability(each.slo),
            Text(availability(each.availability), "red" if left < 0 else ""),
            Text(f"{left:.0%}") if left >= 0 else Text(f"none, {-left:.0%} over", "red"),
            Text(length_of_time(each.seconds_down), "red" if each.seconds_down else ""),
        )
    if objectives:
        console.print(shown)


def _gaps(console: Console, gaps: Sequence[GapGroup]) -> None:
    for gap in section(console, "Gaps in the recording", gaps, _MOST_GROUPS):
        when = plain(f"  {local_span(gap.first, gap.last)}", "dim")
        console.print(
            subject(gap.server, None) + plain(f"  {counted(gap.dropped, 'event')}: {gap.reason}", "default") + when
        )


def section(console: Console, title: str, rows: Sequence[Item], most: int) -> Sequence[Item]:
    """Prints the heading, if there are rows, and returns those to show."""
    if rows:
        cut = f"  the first {most} of {len(rows):,}; for the rest use a filter or --json" * (len(rows) > most)
        console.print(Text.assemble("\n", (title, "bold underline"), (cut, "dim")))
    return rows[:most]


def _figures(group: FailureGroup | FindingGroup) -> Text:
    figures = [f"{group.count:,} times"] if group.count > 1 else []
    if group.rate and group.rate <= 1 and (figures or isinstance(group, FailureGroup)):
        figures.append(f"{share(group.rate)} of its calls")
    # A blocked loop's finding names the caller whose call held the loop, who is not the one that was hit.
    if not (isinstance(group, FindingGroup) and group.anomaly == "blocked_loop"):
        figures.append(who_is_hit(group.users, group.tenants))
    figures += [local_span(group.first, group.last), _place(group.samples[0].chain_id, group.samples[0].step)]
    return Text(", ".join(filter(None, figures)), "dim")


def _place(chain_id: str | None, step: int | None) -> str:
    return f"chain {short_id(chain_id)}{f' step {step}' if step else ''}" if chain_id else ""


def show_findings(console: Console, groups: Sequence[FindingGroup], settings: Settings | None = None) -> None:
    for group in section(console, "Findings", groups, _MOST_GROUPS):
        console.print(Text("  ").join([kind(group.newest), subject(group.server, group.tool_name), _figures(group)]))
        details(console, [*about_finding(group.newest), _still_open(group), plain(group.silence or "", "dim")])
        if settings:
            show_trace_link(console, settings, group.server, group.newest.trace_id)


def _still_open(group: FindingGroup) -> Text | None:
    if group.still_open:
        return Text(f"Still no reply to {counted(group.still_open, 'call')}.", "yellow")
    ended = "It is no longer open." if group.count == 1 else "None of them is still open."
    return None if group.still_open is None else Text(ended, "dim")


def _failures(console: Console, title: str, groups: Sequence[FailureGroup], settings: Settings | None) -> None:
    """A new group is shown however small it still is."""
    for group in section(console, title, sorted(groups, key=lambda group: not group.is_new), _MOST_GROUPS):
        sentence = plain(error_title(group.samples[0].reason, group.error_type), "bold red")
        console.print(Text("  ").join([Text("NEW", "bold reverse red")] * group.is_new + [sentence]))
        details(console, [subject(group.server, group.method or group.tool_name) + "  " + _figures(group)])
        details(console, _about(group))
        if settings:
            show_trace_link(console, settings, group.server, group.samples[0].trace_id)


def _about(group: FailureGroup) -> Iterator[Text | str | None]:
    newest = group.samples[0]
    for each in group.arguments[:_MOST_HINTS] if group.count > 1 else ():
        yield f"{each.name}: {each.rule} ({counted(each.count, 'call')})"
    if more := group.arguments[_MOST_HINTS:]:
        yield f"And {len(more):,} more, which --json has."
    # An earlier sample is shown only if it adds a reason.
    reasons = {sample.reason: sample for sample in reversed(group.samples) if sample.reason != newest.reason}
    for reason, sample in () if group.arguments else reversed(reasons.items()):
        where = ", ".join(filter(None, [local_time(sample.timestamp), _place(sample.chain_id, sample.step)]))
        yield plain(f"Also: {reason}") + plain(f"  {where}", "dim")
    yield from about_exception(group.error_type, newest.logged_exception, newest.raised_at, newest.stack)
    yield CUT_TO_FIT if newest.truncated else None
    is_told = group.error_type == "tool_error" or newest.raised_at or newest.logged_exception or not newest.reason
    yield plain(whose_failure(group.cause, group.blame) + ("" if is_told else f", {in_words(group.error_type)}"), "dim")
    if group.only_user:
        yield plain(f"Only one user, {group.only_user}, gets this error. Other users' calls succeed.", "yellow")
    if group.unflagged:
        yield Text(advice_to_set_is_error(group.unflagged), "yellow")
    yield plain(group.silence or "", "dim")


def _names(row: ToolFigures | ContextCost) -> list[Text]:
    return [plain(row.server), plain(row.tool_name or "(none)")]


def _latency(console: Console, tools: Sequence[ToolFigures]) -> None:
    any_empty, any_mistakes = any(tool.empty for tool in tools), any(tool.caller_errors for tool in tools)
    shown = table(
        ["Server", "Tool"],
        ["Calls", "Errors", *["Mistakes"] * any_mistakes, *["Empty"] * any_empty, "p50", "p95", "p99", "Max"],
        ["Slowest in chain"],
    )
    for tool in section(console, "Latency", tools, _MOST_TOOLS):
        shown.add_row(
            *_names(tool),
            f"{tool.calls:,}",
            _part_of(tool.server_errors, tool.calls, "red"),
            *[_part_of(tool.caller_errors, tool.calls, "yellow")] * any_mistakes,
            *[_part_of(tool.empty, tool.calls, "yellow")] * any_empty,
            *map(duration, (tool.p50_ms, tool.p95_ms, tool.p99_ms, tool.max_ms)),
            Text(short_id(tool.slowest_chain_id), "dim"),
        )
    if tools:
        console.print(shown)
    if any_mistakes:
        console.print("Errors are the server's fault, and mistakes are the callers'.", style="dim")
    _why_slow(console, tools)


def _why_slow(console: Console, tools: Sequence[ToolFigures]) -> None:
    slowest_first = sorted(tools, key=lambda tool: -(tool.max_ms or 0))
    placed = [(tool, tool.slow_place) for tool in sorted(tools, key=lambda tool: -tool.sampled) if tool.slow_place]
    for tool, place in placed[:_MOST_GROUPS]:
        where = plain(
            f": {slow_place(place.share, place.slow_in, place.slow_at)} ({place.calls:,} of {tool.sampled:,})"
        )
        console.print(Text.assemble(("Slow ", "yellow"), subject(tool.server, tool.tool_name), where))
    if more := placed[_MOST_GROUPS:]:
        console.print(f"And {counted(len(more), 'more slow tool')}, which --json has.", style="dim")
    blocked = [tool for tool in slowest_first if tool.blocked]
    for tool in blocked[:_MOST_HINTS]:
        wait = (
            f": {counted(tool.blocked, 'call')} waited up to {duration(tool.max_blocked_ms)} for a blocked event loop"
        )
        console.print(Text.assemble(("Held up ", "yellow"), subject(tool.server, tool.tool_name), wait))
    if blocked:
        console.print(f"Other code held the loop. {WAIT_IS_UNSEEN}", style="dim")
    outliers = [tool for tool in slowest_first if tool.has_outlier and not (tool.slow_place or tool.blocked)]
    for tool in outliers[:_MOST_HINTS]:
        look = f" See chain {short_id(tool.slowest_chain_id)}." if tool.slowest_chain_id else ""
        hint = (
            f": the slowest call took {duration(tool.max_ms)}, ten times the median ({duration(tool.p50_ms)}) "
            f"or more. Look for a cold start, a lock or a large input.{look}"
        )
        console.print(Text.assemble(("Hint ", "yellow"), subject(tool.server, tool.tool_name), hint))


def _part_of(part: int, whole: int, style: str) -> Text:
    return Text(f"{part:,} ({share(part, whole)})", style) if part else Text("0")


def _context(console: Console, costs: Sequence[ContextCost]) -> None:
    known = [cost for cost in costs if cost.calls and (cost.reply_bytes or cost.definition_bytes)]
    shown = table(["Server", "Tool"], ["Definition", "~Tokens", "All replies", "~Tokens", "Largest"], ["In chain"])
    for cost in section(console, "Cost in the model's context", known, _MOST_COSTS):
        shown.add_row(
            *_names(cost),
            size(cost.definition_bytes),
            f"~{cost.estimated_definition_tokens:,}" if cost.estimated_definition_tokens else "-",
            size(cost.reply_bytes),
            f"~{cost.estimated_reply_tokens:,}",
            size(cost.max_reply_bytes),
            Text(short_id(cost.largest_chain_id), "dim"),
        )
    if known:
        console.print(shown)
    unused = sorted((cost for cost in costs if not cost.calls), key=lambda cost: cost.server)
    for server, some in groupby(unused, lambda cost: cost.server):
        idle = list(some)
        names = ", ".join(str(cost.tool_name) for cost in idle[:10]) + f" and {len(idle) - 10:,} more" * (
            len(idle) > 10
        )
        tokens = sum(cost.estimated_definition_tokens or 0 for cost in idle)
        console.print(plain(f"Never called on {server}, yet ~{tokens:,} tokens of every prompt: {names}"))
    if known or unused:
        console.print("Tokens are estimates.", style="dim")
