"""What the terminal's views share. All recorded text is a stranger's, and passes through `plain`."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.privacy import printable
from mcpsight.wording import CUT_TO_FIT, counted, shortened

SEVERITY_STYLES = {"critical": "bold red", "warning": "bold yellow"}
OUTCOME_STYLES = {"ok": "green", "cancelled": "yellow", "abandoned": "yellow", "refused": "yellow", "unended": "yellow"}
HOW_TO_RECORD = "Record a server with `mcpsight wrap -- COMMAND`, run `mcpsight import`, or try `mcpsight demo`."


def terminal() -> Console:
    console = Console(highlight=False, markup=False, emoji=False)
    if not console.is_terminal:
        console.width = max(console.width, 120)
    return console


def plain(value: object, style: str = "") -> Text:
    return Text(printable(shortened(str(value), 1200)), style=style)


def subject(server: str, tool: str | None) -> Text:
    return plain(f"{server} {tool}" if tool else server, "cyan")


def kind(finding: Finding) -> Text:
    return plain(f"{finding.severity} {finding.anomaly}", SEVERITY_STYLES.get(finding.severity, "bold"))


def style_of(call: Call) -> str:
    return "red" if call.is_error else OUTCOME_STYLES.get(call.outcome, "")


def short_id(chain_id: str | None) -> str:
    return printable((chain_id or "")[:8])


def details(console: Console, lines: Iterable[str | Text | None], indent: int = 4) -> None:
    for line in filter(None, lines):
        console.print(Padding(line if isinstance(line, Text) else plain(line), (0, 0, 0, indent), expand=False))


def about_finding(finding: Finding) -> Iterator[str | None]:
    yield finding.summary
    yield finding.error_message
    for change in finding.changes[:2]:
        yield f"{change.name} {change.field} was: {shortened(change.old, 200)}"
        yield f"{change.name} {change.field} is now: {shortened(change.new, 400)}"
    if finding.changes[2:]:
        yield f"And {counted(len(finding.changes) - 2, 'more change')}, which --json has."
    if finding.truncated:
        yield CUT_TO_FIT
    if guess := finding.diagnosis:
        yield f"A model's guess ({guess.model}): {guess.summary}"


def table(left: Sequence[str], right: Sequence[str], last: Sequence[str] = ()) -> Table:
    built = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for title in left:
        built.add_column(title, overflow="fold", max_width=40)
    for title in right:
        built.add_column(title, justify="right", no_wrap=True)
    for title in last:
        built.add_column(title, overflow="fold", min_width=8)
    return built
