"""`compare` in the terminal."""

from collections.abc import Callable, Iterator

from rich.console import Console
from rich.text import Text

from mcpsight.query.compare.samples import ErrorGroup, Figures
from mcpsight.query.compare.verdicts import ENOUGH_CALLS, Comparison, Regression, ServerComparison, ToolComparison
from mcpsight.views.terminal.text import details, plain, short_id, subject, table, terminal
from mcpsight.wording import counted, duration, share, size

_MOST_TOOLS, _MOST_GROUPS = 30, 3
_VERDICTS = {"worse": ("worse", "bold red"), "no_regression": ("", ""), "too_few_calls": ("too few calls", "dim")}
_COLUMNS: dict[str, Callable[[Figures], str]] = {
    "calls": lambda side: f"{side.calls:,}",
    "failed": lambda side: share(side.errors, side.calls) if side.calls else "-",
    "p50": lambda side: duration(side.p50_ms),
    "p95": lambda side: duration(side.p95_ms),
    "reply": lambda side: size(side.median_reply_bytes),
}


def show_comparison(comparison: Comparison) -> None:
    console = terminal()
    console.print(_headline(comparison))
    for each in comparison.regressions:
        _show_regression(console, each)
    for server in comparison.servers:
        _show_server(console, server)


def _headline(comparison: Comparison) -> Text:
    verdicts = [tool.verdict for server in comparison.servers for tool in server.tools]
    unsure = verdicts.count("too_few_calls")
    few = f"too few calls to tell, which takes {ENOUGH_CALLS} on each side"
    if comparison.regressions:
        return Text(f"{counted(len(comparison.regressions), 'regression')}.", "bold red")
    if unsure == len(verdicts):
        return Text(f"There are {few}.", "bold yellow")
    rest = f" For {unsure:,} more there are {few}." if unsure else ""
    return Text.assemble((f"No regression in {counted(len(verdicts) - unsure, 'tool')}.", "bold green"), rest)


def _show_regression(console: Console, regression: Regression) -> None:
    chain = f" (chain {short_id(regression.chain_id)})" if regression.chain_id else ""
    console.print(
        Text.assemble("  ", subject(regression.server, regression.tool_name), plain(f": {regression.summary}{chain}"))
    )


def _show_server(console: Console, server: ServerComparison) -> None:
    console.print(Text.assemble("\n", plain(server.server, "bold"), plain(f": {server.before} > {server.after}")))
    rows = table(["tool"], list(_COLUMNS), [""])
    for tool in server.tools[:_MOST_TOOLS]:
        figures = (f"{show(tool.before)} > {show(tool.after)}" for show in _COLUMNS.values())
        rows.add_row(plain(tool.tool_name), *figures, Text(*_VERDICTS[tool.verdict]))
    console.print(rows)
    for tool in server.tools[:_MOST_TOOLS]:
        if lines := list(_about(tool)):
            details(console, [plain(tool.tool_name, "cyan")], indent=2)
            details(console, lines)
    if more := len(server.tools[_MOST_TOOLS:]):
        details(console, [f"And {counted(more, 'more tool')}, which --json has."], indent=2)


def _about(tool: ToolComparison) -> Iterator[str]:
    before, after = tool.before.causes, tool.after.causes
    if before or after:
        causes = (f"{cause} {before.get(cause, 0):,} > {after.get(cause, 0):,}" for cause in after | before)
        yield f"Failures by cause: {', '.join(causes)}"
    yield from _groups("New", tool.new_errors)
    yield from _groups("Gone", tool.gone_errors)
    if tool.definition:
        is_whole = tool.definition[0] in ("added", "removed")
        yield f"Definition {tool.definition[0]}" if is_whole else f"Definition changed: {', '.join(tool.definition)}"


def _groups(title: str, groups: list[ErrorGroup]) -> Iterator[str]:
    for group in groups[:_MOST_GROUPS]:
        message = " ".join((group.error_message or group.error_type).split())
        yield f"{title} ({counted(group.count, 'call')}, the {group.blame}'s): {message}"
    if groups[_MOST_GROUPS:]:
        yield f"{title}: {len(groups) - _MOST_GROUPS:,} more, which --json has"
