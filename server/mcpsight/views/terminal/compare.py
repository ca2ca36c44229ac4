"""`compare` in the terminal."""

from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from mcpsight.query.compare.samples import ErrorGroup, Figures
from mcpsight.query.compare.verdicts import (
    ENOUGH_CALLS,
    TITLES,
    WHY_INCONCLUSIVE,
    Comparison,
    Regression,
    ServerComparison,
    ToolComparison,
)
from mcpsight.views.terminal.text import details, plain, short_id, subject, table, terminal
from mcpsight.wording import counted, duration, in_words, share, size

_MOST_TOOLS, _MOST_GROUPS, _MOST_FIXES = 30, 3, 5
_STYLES = {"worse": "bold red", "inconclusive": "yellow", "too_few_calls": "dim"}
_COLUMNS: dict[str, Callable[[Figures], str]] = {
    "Calls": lambda side: f"{side.calls:,}",
    "Failed": lambda side: share(side.errors, side.calls) if side.calls else "-",
    "p50": lambda side: duration(side.p50_ms),
    "p95": lambda side: duration(side.p95_ms),
    "Reply size": lambda side: size(side.median_reply_bytes),
}


def show_comparison(comparison: Comparison) -> None:
    console = terminal()
    if comparison.regressions:
        console.print(Text(f"{counted(len(comparison.regressions), 'regression')}.", "bold red"))
        for each in comparison.regressions:
            _show_regression(console, each)
    _show_fixes(console, comparison)
    if comparison.inconclusive:
        console.print(Text.assemble(("Worse, but inconclusive. ", "bold yellow"), WHY_INCONCLUSIVE))
        for each in comparison.inconclusive:
            _show_regression(console, each)
    elif not comparison.regressions:
        console.print(_all_clear(comparison))
    for server in comparison.servers:
        _show_server(console, server)


def _show_fixes(console: Console, comparison: Comparison) -> None:
    tools = [(server.server, tool) for server in comparison.servers for tool in server.tools]
    fixes = [(server, tool.tool_name, group) for server, tool in tools for group in tool.gone_errors]
    if not fixes:
        return
    console.print(Text(f"{counted(len(fixes), 'error')} gone.", "bold green"))
    for server, tool_name, group in sorted(fixes, key=lambda fix: -fix[2].count)[:_MOST_FIXES]:
        was = f": {_title(group)} (was {counted(group.count, 'call')})"
        console.print(Text.assemble("  ", subject(server, tool_name), plain(was)))
    if fixes[_MOST_FIXES:]:
        details(console, [f"And {len(fixes) - _MOST_FIXES:,} more, below."], indent=2)


def _all_clear(comparison: Comparison) -> Text:
    verdicts = [tool.verdict for server in comparison.servers for tool in server.tools]
    unsure = verdicts.count("too_few_calls")
    few = f"too few calls to tell, which takes {ENOUGH_CALLS} on each side"
    if unsure == len(verdicts):
        return Text(
            f"Too few calls to tell whether anything got worse. That takes {ENOUGH_CALLS} on each side.", "bold yellow"
        )
    rest = f" For {unsure:,} more there are {few}." if unsure else ""
    return Text.assemble((f"No regression in {counted(len(verdicts) - unsure, 'tool')}.", "bold green"), rest)


def _show_regression(console: Console, regression: Regression) -> None:
    chain = (
        f" (see: mcpsight chains {short_id(regression.span_id or regression.chain_id)})" if regression.chain_id else ""
    )
    console.print(
        Text.assemble("  ", subject(regression.server, regression.tool_name), plain(f": {regression.summary}{chain}"))
    )


def _show_server(console: Console, server: ServerComparison) -> None:
    console.print(Text.assemble("\n", plain(server.server, "bold"), plain(f": {server.before} -> {server.after}")))
    rows = table(["Tool"], list(_COLUMNS), [""])
    for tool in server.tools[:_MOST_TOOLS]:
        figures = (f"{show(tool.before)} -> {show(tool.after)}" for show in _COLUMNS.values())
        verdict = Text(TITLES[tool.verdict], _STYLES[tool.verdict]) if tool.verdict in _STYLES else ""
        rows.add_row(plain(tool.tool_name), *figures, verdict)
    console.print(rows)
    details(console, [Text("Times and sizes are of the calls that succeeded.", "dim")], indent=0)
    for tool in server.tools[:_MOST_TOOLS]:
        if lines := list(_about(tool)):
            details(console, [plain(tool.tool_name, "cyan")], indent=2)
            details(console, lines)
    if more := len(server.tools[_MOST_TOOLS:]):
        details(console, [f"And {counted(more, 'more tool')}, which --json has."], indent=2)


def _about(tool: ToolComparison) -> Iterator[str]:
    before, after = tool.before.causes, tool.after.causes
    if before or after:
        causes = (f"{in_words(cause)} {before.get(cause, 0):,} -> {after.get(cause, 0):,}" for cause in after | before)
        yield f"Failures by cause: {', '.join(causes)}"
    yield from _groups("New", tool.new_errors)
    yield from _groups("Gone", tool.gone_errors)
    yield from _groups("Not seen since, but too few calls to say", tool.unseen_errors)
    if tool.definition:
        is_whole = tool.definition[0] in ("added", "removed")
        yield f"Definition {tool.definition[0]}" if is_whole else f"Definition changed: {', '.join(tool.definition)}"


def _groups(title: str, groups: list[ErrorGroup]) -> Iterator[str]:
    for group in groups[:_MOST_GROUPS]:
        whose = "caller's mistake" if group.blame == "caller" else "server's fault"
        yield f"{title} ({counted(group.count, 'call')}, {whose}): {_title(group)}"
    if groups[_MOST_GROUPS:]:
        yield f"{title}: {len(groups) - _MOST_GROUPS:,} more, which --json has"


def _title(group: ErrorGroup) -> str:
    return " ".join((group.error_message or in_words(group.error_type)).split())
