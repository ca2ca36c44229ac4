"""`report --markdown`: one screen to send to somebody. It names tenants, and never a user."""

import re
from collections.abc import Iterable, Iterator, Sequence

from mcpsight.privacy import printable
from mcpsight.query.digest import Digest
from mcpsight.query.groups import FailureGroup
from mcpsight.query.report import Report
from mcpsight.query.selection import Selection
from mcpsight.views.status import ServiceStatus
from mcpsight.wording import (
    availability,
    budget,
    counted,
    duration,
    error_title,
    length_of_time,
    share,
    shortened,
    size,
    who_is_hit,
    whose_failure,
    zoned_time,
)

_MOST_ROWS = 5
_MOST_ITEMS = 3
_LONGEST_NAME = 40
_LONGEST_TEXT = 140
_COLUMNS = ("Calls", "Change", "Server errors", "Caller mistakes", "p95", "Reply size")
# What starts markup, a link, a mention or an emoji in CommonMark, on GitHub or in a chat.
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$@#]|:(?=\S)|(?<=www)\.", re.IGNORECASE)


def summary(report: Report, status: ServiceStatus, digest: Digest, selection: Selection) -> str:
    named = {name: getattr(selection, name) for name in ("server", "tool", "tenant", "client")} | dict(selection.tag)
    filters = [f"{name}={value}" for name, value in named.items() if value] + ["one user"] * bool(selection.user)
    period = f", {zoned_time(report.first)} to {zoned_time(report.last)}" if report.first and report.last else ""
    scope = f" ({', '.join(map(_code, filters))})" if filters else ""
    blocks = [
        [f"## MCP tool calls{period}{scope}"],
        [*_outages(status), *_totals(report, digest), *_objectives(status)],
        _tools(report, digest),
        _tenants(digest),
        _titled("Costliest errors", map(_error, report.failures[:_MOST_ITEMS])),
        _titled(
            "Advice",
            (
                f"{_subject(each.server, each.tool_name)}: {_sentence(each.advice)}"
                for each in digest.advice[:_MOST_ITEMS]
            ),
        ),
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block)


def _code(text: str, most: int = _LONGEST_NAME) -> str:
    """A stranger's text as a code span, in which nothing is markup."""
    text = printable(shortened(text, most)).strip() or "?"
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _subject(server: str, tool: str | None) -> str:
    return _code(f"{server} {tool}" if tool else server, 2 * _LONGEST_NAME)


def _sentence(text: str) -> str:
    """Our own sentence, with strangers' names in backquotes. A name may itself hold one, so the rest is escaped too."""
    pieces = enumerate(re.split("`([^`]+)`", printable(shortened(text, 2 * _LONGEST_TEXT))))
    # Two code spans with nothing between them would merge their fences.
    return "".join(_code(piece) if n % 2 else _MARKUP.sub(r"\\\g<0>", piece) or " " for n, piece in pieces).strip()


def _titled(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {item}" for item in items]
    return [f"### {title}", *lines] if lines else []


def _table(heading: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> list[str]:
    first = heading[0] + f" (top {len(rows)} of {total:,})" * (total > len(rows))
    lines = [[first, *heading[1:]], ["---", *["--:"] * (len(heading) - 1)], *rows]
    return ["| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines] if rows else []


def _change(now: int, before: int | None) -> str:
    return "-" if before is None else f"{now / before - 1:+.0%}" if before else "new"


def _outages(status: ServiceStatus) -> Iterator[str]:
    if down := status.down:
        some = ", ".join(f"{_code(each.server)} since {zoned_time(each.since)}" for each in down[:_MOST_ITEMS])
        yield f"- **Down now:** {some}" + f" and {len(down) - _MOST_ITEMS:,} more" * (len(down) > _MOST_ITEMS)
    if outages := status.outages:
        longest = max(outages, key=lambda each: each.seconds)
        yield (
            f"- {counted(len(outages), 'outage')}, {length_of_time(sum(each.seconds for each in outages))} in all. "
            f"The longest: {_code(longest.server)}, {length_of_time(longest.seconds)} from {zoned_time(longest.since)}."
        )


def _totals(report: Report, digest: Digest) -> Iterator[str]:
    if not report.calls:
        yield "- No call was recorded, so availability is not known."
    else:
        yield (
            f"- **{counted(report.calls, 'call')}, availability "
            f"{availability(1 - report.server_errors / report.calls)}:** {report.server_errors:,} failed by the "
            f"server's fault, and {report.caller_errors:,} by callers' mistakes."
        )
    if digest.tools_before is not None:
        calls = sum(tool.calls for tool in digest.tools_before)
        failures = sum(tool.server_errors for tool in digest.tools_before)
        yield (
            f"- The period before had {counted(calls, 'call')} and availability {availability(1 - failures / calls)}. "
            f"Change in calls: {_change(report.calls, calls)}."
            if calls
            else "- No call was recorded in the period before."
        )
    if missing := report.dropped_events + report.skipped_lines:
        yield f"- {counted(missing, 'event')} went missing or could not be read, so these figures may be too low."


def _objectives(status: ServiceStatus) -> Iterator[str]:
    for each in status.objectives[:_MOST_ITEMS]:
        down = f"down for {length_of_time(each.seconds_down)}" if each.seconds_down else "no outage recorded"
        yield (
            f"- {_subject(each.server, each.tool_name)} over 30 days: "
            f"{availability(each.availability)} against an objective of {availability(each.slo)}, "
            f"{budget(each.budget_left)}, {down}."
        )
    if more := status.objectives[_MOST_ITEMS:]:
        yield f"- {counted(len(more), 'other objective')}, with more of the budget left."


def _tools(report: Report, digest: Digest) -> list[str]:
    before = {(tool.server, tool.tool_name): tool.calls for tool in digest.tools_before or ()}
    rows = [
        [
            _subject(tool.server, tool.tool_name),
            f"{tool.calls:,}",
            _change(tool.calls, before.get((tool.server, tool.tool_name), 0) if before else None),
            share(tool.server_errors, tool.calls),
            share(tool.caller_errors, tool.calls),
            duration(tool.p95_ms),
            size(tool.reply_bytes),
        ]
        for tool in sorted(report.tools, key=lambda tool: -tool.calls)[:_MOST_ROWS]
    ]
    return _table(["Tool", *_COLUMNS], rows, len(report.tools))


def _tenants(digest: Digest) -> list[str]:
    before = {each.name: each.calls for each in digest.tenants_before}
    tenants = [each for each in digest.tenants if each.name]
    rows = [
        [
            _code(each.name or ""),
            f"{each.calls:,}",
            _change(each.calls, before.get(each.name, 0) if any(before) else None),
            share(each.errors - each.caller_errors, each.calls),
            share(each.caller_errors, each.calls),
            duration(each.p95_ms),
            size(each.reply_bytes),
        ]
        for each in tenants[:_MOST_ROWS]
    ]
    return _table(["Tenant", *_COLUMNS], rows, len(tenants))


def _error(group: FailureGroup) -> str:
    newest = group.samples[0]
    title = _code(error_title(newest.logged_exception or newest.reason, group.error_type), _LONGEST_TEXT)
    figures = ", ".join(filter(None, [counted(group.count, "call"), who_is_hit(group.users, group.tenants)]))
    place = f", at {_code(newest.raised_at, 2 * _LONGEST_NAME)}" if newest.raised_at else ""
    where = f"{_subject(group.server, group.tool_name)}{place}"
    cause = _sentence(whose_failure(group.cause, group.blame))
    return f"{'**New:** ' * group.is_new}{title} in {where}: {figures}. {cause}."
