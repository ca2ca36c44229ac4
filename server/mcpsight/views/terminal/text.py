"""What the terminal's views share. Recorded text is untrusted, so all of it passes through `plain`."""

from collections.abc import Iterable, Iterator, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.privacy import printable
from mcpsight.settings import Settings
from mcpsight.wording import CUT_TO_FIT, WAIT_IS_UNSEEN, counted, in_words, label, raised, shortened, trace_link

SEVERITY_STYLES = {"critical": "bold red", "warning": "bold yellow"}
OUTCOME_STYLES = {"ok": "green", "cancelled": "yellow", "abandoned": "yellow", "refused": "yellow", "unended": "yellow"}
_MOST_FRAMES = 6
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
    return plain(
        f"{label(finding.severity)}: {in_words(finding.anomaly)}", SEVERITY_STYLES.get(finding.severity, "bold")
    )


def style_of(call: Call) -> str:
    return "red" if call.is_error else OUTCOME_STYLES.get(call.outcome, "")


def short_id(whole: str | None, length: int = 8) -> str:
    return printable((whole or "")[:length])


def details(console: Console, lines: Iterable[str | Text | None], indent: int = 4) -> None:
    for line in filter(None, lines):
        console.print(Padding(line if isinstance(line, Text) else plain(line), (0, 0, 0, indent), expand=False))


def show_trace_link(console: Console, settings: Settings, server: str, trace_id: str | None, indent: int = 4) -> None:
    """Unwrapped, so that a terminal can open it."""
    if link := trace_link(settings.for_server(server).trace_url, trace_id):
        console.print(plain(f"{' ' * indent}Trace: {link}", "dim"), soft_wrap=True)


def about_exception(
    error_type: str | None, logged: str | None, raised_at: str | None, stack: Sequence[str]
) -> Iterator[str | None]:
    """`stack` has the innermost frame last."""
    yield raised(logged or (error_type if raised_at else None), raised_at)
    callers = (stack[:-1] if raised_at in stack[-1:] else stack)[::-1]
    yield from (f"  called from {frame}" for frame in callers[:_MOST_FRAMES])
    if more := callers[_MOST_FRAMES:]:
        yield f"  and {counted(len(more), 'more frame')}, which --json has"


def about_finding(finding: Finding) -> Iterator[str | None]:
    yield finding.summary
    yield finding.error_message
    yield WAIT_IS_UNSEEN if finding.anomaly == "blocked_loop" else None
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
