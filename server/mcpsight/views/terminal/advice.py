"""`advise` in the terminal."""

from rich.text import Text

from mcpsight.query.advice.items import Advice
from mcpsight.views.terminal.text import details, plain, short_id, subject, terminal
from mcpsight.wording import counted, size


def show_advice(advice: list[Advice], most: int) -> None:
    console = terminal()
    console.print(Text(f"{counted(len(advice), 'thing')} to change, by the calls that each would have saved.", "bold"))
    for rank, each in enumerate(advice[:most], 1):
        worth = Text(
            f"would save {counted(each.calls, 'call')}" if each.calls else f"{size(each.bytes)} of context", "bold"
        )
        chain = f" (example: {short_id(each.span_id or each.chain_id)})" if each.chain_id else ""
        tools = each.tool_name + (f" and {counted(len(each.other_tools), 'more tool')}" if each.other_tools else "")
        console.print(Text.assemble(f"\n{rank:>2}. ", subject(each.server, tools), ": ", worth, chain))
        details(console, [each.advice])
        details(console, [plain(line, "dim") for line in each.evidence], indent=6)
    if more := len(advice[most:]):
        console.print(f"\nAnd {more:,} more. Raise --limit, or choose a --server or --tool.")
