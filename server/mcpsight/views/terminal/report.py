"""`report` in the terminal."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeVar

from rich.console import Console
from rich.text import Text

from mcpsight.query.figures import ToolFigures, Totals
from mcpsight.query.groups import FailureGroup, FindingGroup
from mcpsight.query.report import ContextCost, GapGroup, Report
from mcpsight.views.terminal.text import (
    HOW_TO_RECORD,
    about_finding,
    details,
    kind,
    plain,
    short_id,
    subject,
    table,
    terminal,
)
from mcpsight.wording import (
    CUT_TO_FIT,
    advice_to_set_is_error,
    counted,
    duration,
    local_span,
    local_time,
    raised,
    share,
    size,
    whose_failure,
)

Item = TypeVar("Item")

_MOST_GROUPS = 20
_MOST_TOOLS = 50
_MOST_COSTS = 10
_MOST_HINTS = 5


def show_report(report: Report, filtered: bool, where: str) -> None:
    console = terminal()
    if report.calls or report.findings or report.unended or report.failed_requests:
        console.print(headline(report))
    elif filtered:
        console.print("No calls match. Try fewer filters.")
    else:
        console.print(plain(f"No calls are recorded in {where}. {HOW_TO_RECORD}"))
    show_caveats(console, report)
    _gaps(console, report.gaps)
    show_findings(console, report.findings)
    _failures(console, "Errors", report.failures)
    _failures(console, "Other requests that failed", report.failed_requests)
    _latency(console, report.tools)
    _context(console, report.context)


def headline(totals: Totals) -> Text:
    text = f"{counted(totals.calls, 'call')}, {totals.errors:,} failed ({share(totals.errors, totals.calls)})"
    if totals.unended:
        text += f", {totals.unended:,} unended"
    when = f"  {local_span(totals.first, totals.last)}" if totals.first and totals.last else ""
    return Text.assemble((text, "bold"), (when, "dim"))


def show_caveats(console: Console, totals: Totals) -> None:
    if skipped := totals.skipped_lines:
        advice = "each must be one whole event, in UTF-8 JSON"
        console.print(f"Skipped {counted(skipped, 'line')}: {advice}.", style="yellow")
    if dropped := totals.dropped_events:
        console.print(f"Missing {counted(dropped, 'event')}, so these figures may be too low.", style="yellow")


def _gaps(console: Console, gaps: Sequence[GapGroup]) -> None:
    for gap in section(console, "Gaps in the recording", gaps, _MOST_GROUPS):
        when = plain(f"  {local_span(gap.first, gap.last)}", "dim")
        console.print(
            subject(gap.server, None) + plain(f"  {counted(gap.dropped, 'event')}: {gap.reason}", "default") + when
        )


def section(console: Console, title: str, rows: Sequence[Item], most: int) -> Sequence[Item]:
    """Prints the heading, if there are rows, and returns those to show."""
    if rows:
        cut = f"  the first {most} of {len(rows):,}; for the rest use --server, --tool or --json" * (len(rows) > most)
        console.print(Text.assemble("\n", (title, "bold underline"), (cut, "dim")))
    return rows[:most]


def _figures(group: FailureGroup | FindingGroup) -> Text:
    figures = [f"{group.count:,} times"] if group.count > 1 else []
    if group.rate and group.rate <= 1 and (figures or isinstance(group, FailureGroup)):
        figures.append(f"{share(group.rate)} of its calls")
    figures += [local_span(group.first, group.last), _place(group.samples[0].chain_id, group.samples[0].step)]
    return Text(", ".join(filter(None, figures)), "dim")


def _place(chain_id: str | None, step: int | None) -> str:
    return f"chain {short_id(chain_id)}{f' step {step}' if step else ''}" if chain_id else ""


def show_findings(console: Console, groups: Sequence[FindingGroup]) -> None:
    for group in section(console, "Findings", groups, _MOST_GROUPS):
        console.print(Text("  ").join([kind(group.newest), subject(group.server, group.tool_name), _figures(group)]))
        details(console, about_finding(group.newest))


def _failures(console: Console, title: str, groups: Sequence[FailureGroup]) -> None:
    """A new group is shown however small it still is."""
    for group in section(console, title, sorted(groups, key=lambda group: not group.is_new), _MOST_GROUPS):
        names = [plain(group.error_type, "bold red"), subject(group.server, group.method or group.tool_name)]
        console.print(Text("  ").join([Text("NEW", "bold reverse red")] * group.is_new + [*names, _figures(group)]))
        details(console, _about(group))


def _about(group: FailureGroup) -> Iterator[Text | str | None]:
    newest = group.samples[0]
    if group.arguments:
        yield from (
            f"{each.name}: {each.rule} ({counted(each.count, 'call')})" for each in group.arguments[:_MOST_HINTS]
        )
        if group.arguments[_MOST_HINTS:]:
            yield f"And {len(group.arguments) - _MOST_HINTS:,} more, which --json has."
    else:
        yield newest.reason
        # An earlier sample is shown only if it adds a reason.
        reasons = {sample.reason: sample for sample in reversed(group.samples) if sample.reason != newest.reason}
        for reason, sample in reversed(reasons.items()):
            where = ", ".join(filter(None, [local_time(sample.timestamp), _place(sample.chain_id, sample.step)]))
            yield plain(reason) + plain(f"  {where}", "dim")
    yield raised(newest.logged_exception, newest.raised_at)
    yield CUT_TO_FIT if newest.truncated else None
    yield plain(whose_failure(group.cause, group.blame), "dim")
    if group.unflagged:
        yield Text(advice_to_set_is_error(group.unflagged), "yellow")


def _names(row: ToolFigures | ContextCost) -> list[Text]:
    return [plain(row.server), plain(row.tool_name or "(none)")]


def _latency(console: Console, tools: Sequence[ToolFigures]) -> None:
    any_empty = any(tool.empty for tool in tools)
    shown = table(
        ["Server", "Tool"], ["Calls", "Errors", *["Empty"] * any_empty, "p50", "p95", "p99", "Max"], ["Slowest"]
    )
    for tool in section(console, "Latency", tools, _MOST_TOOLS):
        shown.add_row(
            *_names(tool),
            f"{tool.calls:,}",
            _part_of(tool.errors, tool.calls, "red"),
            *[_part_of(tool.empty, tool.calls, "yellow")] * any_empty,
            *map(duration, (tool.p50_ms, tool.p95_ms, tool.p99_ms, tool.max_ms)),
            Text(short_id(tool.slowest_chain_id), "dim"),
        )
    if tools:
        console.print(shown)
    outliers = sorted((tool for tool in tools if tool.has_outlier), key=lambda tool: -(tool.max_ms or 0))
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
    shown = table(["Server", "Tool"], ["Definition", "~Tokens", "Replies", "~Tokens", "Largest"], ["In chain"])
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
