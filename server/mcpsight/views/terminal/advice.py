"""`advise` in the terminal."""

from rich.text import Text

from mcpsight.query.advice.items import Advice
from mcpsight.views.terminal.text import details, plain, short_id, subject, terminal
from mcpsight.wording import counted, size


def show_advice(advice: list[Advice], most: int) -> None:
    console = terminal()
    console.print(Text(f"{counted(len(advice), 'thing')} to change, by the calls that each would have saved.", "bold"))
    for rank, each in enumerate(advice[:most], 1):
        worth = Text(counted(each.calls, "call") if each.calls else f"{size(each.bytes)} of context", "bold")
        chain = f" (chain {short_id(each.chain_id)})" if each.chain_id else ""
        console.print(Text.assemble(f"\n{rank:>2}. ", subject(each.server, each.tool_name), ": ", worth, chain))
        details(console, [each.advice])
        details(console, [plain(line, "dim") for line in each.evidence], indent=6)
    if more := len(advice[most:]):
        console.print(f"\nAnd {more:,} more. Raise --limit, or choose a --server or --tool.")
