"""`chains` in the terminal: a list, and one chain or task as a waterfall."""

import json
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from rich.console import Console
from rich.text import Text

from mcpsight.model.calls import UNENDED, Call
from mcpsight.model.chains import Chain, Step, Task, around
from mcpsight.model.documents import timestamp
from mcpsight.model.notes import notes_on
from mcpsight.model.repeats import Repeats, error_of, folded
from mcpsight.privacy import printable
from mcpsight.query.chain_list import ChainSummary
from mcpsight.settings import Settings
from mcpsight.views.terminal.calls import caller_of
from mcpsight.views.terminal.text import (
    HOW_TO_RECORD,
    about_exception,
    about_finding,
    details,
    kind,
    plain,
    short_id,
    show_trace_link,
    style_of,
    table,
    terminal,
)
from mcpsight.wording import (
    CUT_TO_FIT,
    WAIT_IS_UNSEEN,
    counted,
    duration,
    in_words,
    local_time,
    shortened,
    size,
    slow_line,
    waited_for_the_loop,
    whose_failure,
)

Item = TypeVar("Item")

MOST_CHAINS = 30
_MOST_REQUESTS = 10
_MOST_LOGS = 10
_MOST_NOTES = 10
_MOST_CALLERS = 3
_BAR = 24
_INDENT = 8


def show_list(chains: Sequence[ChainSummary], filtered: bool) -> None:
    console = terminal()
    if not chains:
        console.print("No chains match. Try fewer filters." if filtered else f"No chains are recorded. {HOW_TO_RECORD}")
        return
    shown = table(["Chain", "Started", "Server"], ["Steps", "Failed", "Findings", "Took"], ["First failure"])
    for row in chains[:MOST_CHAINS]:
        cause = "" if row.first_cause in (None, "unknown") else f" ({in_words(row.first_cause or '')})"
        failure = (
            f"step {row.first_failed_step} {row.first_failed_tool or ''}: {in_words(row.first_error_type or '')}{cause}"
        )
        shown.add_row(
            Text(short_id(row.chain_id), "bold"),
            local_time(row.started),
            plain(row.server, "cyan"),
            f"{row.steps:,}",
            Text(f"{row.errors:,}", "red" if row.errors else ""),
            Text(f"{row.findings:,}", "yellow" if row.findings else ""),
            duration(row.total_ms),
            plain(failure if row.errors else ""),
        )
    console.print(shown)
    if chains[MOST_CHAINS:]:
        console.print(f"These are the newest {MOST_CHAINS}. For others use --failed, --until or --json.", style="dim")


class Showing(NamedTuple):
    """How a chain or task is to be shown."""

    settings: Settings
    values: bool = False
    """Arguments are shown whole, and results too. No repeats are folded."""
    span_id: str | None = None
    """The call that was asked for."""
    open_spans: Collection[str | None] = ()
    """The calls with no end that are still running. The others were lost with their recorder."""


class _Waterfall(NamedTuple):
    started: float
    total_ms: float
    first_failure: Call | None
    own_chain: str | None
    """None in a task, where all steps are shown in full."""
    showing: Showing


def show_chain(chain: Chain, showing: Showing) -> None:
    console = terminal()
    _heading(console, f"Chain {chain.chain_id} on {chain.server}", chain)
    if len({step.call.step for step in chain.steps}) < len(chain.steps):
        console.print("Several workers served this chain, and each numbers its own steps.", style="dim")
    for note in notes_on(chain):
        console.print(plain(note))
    view = _Waterfall(chain.started, chain.total_ms, _first_failure(chain), chain.chain_id, showing)
    _steps(console, chain.timeline, view)
    _surroundings(console, [chain])
    if task_id := chain.steps[0].call.task_id or chain.agent_id:
        console.print(plain(f"For this agent's work on all servers: mcpsight chains {task_id}", "dim"))


def show_task(task: Task, showing: Showing) -> None:
    console = terminal()
    _heading(console, f"{task.kind.capitalize()} {task.task_id} on {', '.join(task.servers)}", task)
    notes = [f"Chain {short_id(chain.chain_id)}: {note}" for chain in task.chains for note in notes_on(chain)]
    for note in notes[:_MOST_NOTES]:
        console.print(plain(note))
    if notes[_MOST_NOTES:]:
        console.print(f"And {counted(len(notes) - _MOST_NOTES, 'more note')}, which --json has.", style="dim")
    _steps(console, task.steps, _Waterfall(task.started, task.total_ms, _first_failure(task), None, showing))
    _surroundings(console, task.chains)


def _first_failure(work: Chain | Task) -> Call | None:
    return next(iter(work.failures), None)


def _heading(console: Console, title: str, work: Chain | Task) -> None:
    figures = f"{counted(len(work.steps), 'step')}, {len(work.failures):,} failed"
    when = f"  {local_time(timestamp(work.started))}, {duration(work.total_ms)}"
    console.print(plain(f"{title}: {figures}", "bold") + Text(when, "not bold dim"))
    callers = list(dict.fromkeys(filter(None, (_caller_with_tags(step.call) for step in work.steps))))
    if callers:
        more = f"; and {len(callers) - _MOST_CALLERS:,} more" * (len(callers) > _MOST_CALLERS)
        console.print(plain(f"Called by {'; '.join(callers[:_MOST_CALLERS])}{more}", "magenta"))


def _caller_with_tags(call: Call) -> str:
    return ", ".join(filter(None, [caller_of(call), *(f"{name}={value}" for name, value in (call.tags or {}).items())]))


def _surroundings(console: Console, chains: Sequence[Chain]) -> None:
    for gap in _once_each(chain.gaps for chain in chains):
        missing = f"{counted(gap.dropped, 'event')} of {gap.server} went missing around then ({gap.reason})"
        console.print(Text("\n") + plain(f"{missing}, so steps may be missing here.", "yellow"))
    requests = _once_each(chain.failed_requests for chain in chains)
    for request in requests[:_MOST_REQUESTS]:
        when = f"  in the same session, {local_time(timestamp(request.started))}"
        console.print(
            Text.assemble("\n", plain(f"{request.name} failed: {in_words(request.ending)}", "red"), (when, "dim"))
        )
        details(console, [request.reason, plain(whose_failure(request.cause, request.blame), "dim")])
    if more := requests[_MOST_REQUESTS:]:
        console.print(f"And {counted(len(more), 'more failed request')}, which --json has.", style="dim")
    for finding in _once_each(chain.findings for chain in chains):
        console.print(Text.assemble("\n", kind(finding), ("  in the same session", "dim")))
        details(console, about_finding(finding))


def _once_each(lists: Iterable[list[Item]]) -> list[Item]:
    """One thing may lie near several chains of a task."""
    return list({id(each): each for some in lists for each in some}.values())


def _steps(console: Console, steps: list[Step], view: _Waterfall) -> None:
    console.print()
    showing = view.showing
    asked_for = next((step.call for step in steps if showing.span_id and step.call.span_id == showing.span_id), None)
    focus = asked_for or view.first_failure or steps[0].call
    rows: Sequence[Step | Repeats] = steps if showing.values else folded(steps, keep=focus)
    single = around([row for row in rows if isinstance(row, Step)], focus)
    first, last = (next(place for place, row in enumerate(rows) if row is end) for end in (single[0], single[-1]))
    last += last + 1 < len(rows) and isinstance(rows[last + 1], Repeats)
    width, shown, trace_id = min(32, max(len(_name(step.call, view)) for step in single)), 0, None
    errors: dict[Hashable, Call] = {}
    for row in rows[first : last + 1]:
        if isinstance(row, Repeats):
            shown += len(row.steps)
            numbers = f"Steps {row.steps[0].call.step} to {row.steps[-1].call.step}" if view.own_chain else "Then"
            details(console, [plain(f"{numbers}: {row.summary}", "red")], 6)
            continue
        shown += 1
        is_own = view.own_chain in (None, row.call.chain_id)
        console.print(_line(row, view, width, is_own))
        if is_own:
            first_alike = errors.setdefault(error_of(row.call), row.call) if row.call.is_error else row.call
            is_brief = first_alike is not row.call and row.call is not focus and not showing.values
            details(console, _about_repeat(row, first_alike) if is_brief else _about(row, showing.values), _INDENT)
            if row.call.trace_id != trace_id or row.call is focus:
                show_trace_link(console, showing.settings, row.call.server, trace_id := row.call.trace_id, _INDENT)
    if any(step.call.blocked_ms for step in single):
        console.print(f"The event loop was blocked. {WAIT_IS_UNSEEN}", style="dim")
    if shown < len(steps):
        console.print(f"These are {shown:,} of {len(steps):,} calls. --json has them all.", style="dim")


def _name(call: Call, view: _Waterfall) -> Text:
    return plain(call.name) if call.chain_id == view.own_chain else plain(f"{call.server}: {call.name}", "cyan")


def _bar(call: Call, view: _Waterfall) -> str:
    def cell(time: float) -> int:
        return max(0, min(_BAR - 1, int(round((time - view.started) * 1000, 3) / (view.total_ms or 1) * _BAR)))

    start = cell(call.started)
    end = _BAR - 1 if call.outcome == UNENDED and call.span_id in view.showing.open_spans else cell(call.ended)
    return (" " * start + "=" * (end - start + 1)).ljust(_BAR)


def _line(step: Step, view: _Waterfall, width: int, is_own: bool) -> Text:
    call = step.call
    is_first_failure = call is view.first_failure
    name = _name(call, view)
    name.truncate(width, overflow="ellipsis", pad=True)
    is_marked = call.span_id == view.showing.span_id if view.showing.span_id else is_first_failure
    is_lost = call.outcome == UNENDED and call.span_id not in view.showing.open_spans
    remarks = ["this call"] if is_marked and view.showing.span_id else []
    remarks += ["first failure"] if is_first_failure else []
    remarks += [f"retry of {step.retry_of}"] if step.retry_of else []
    remarks += [] if call.chain_id == view.own_chain else [f"chain {short_id(call.chain_id)}"]
    return Text.assemble(
        (">" if is_marked else " ", "bold red"),
        f"{call.step if is_own else ''!s:>4} ",
        name,
        (" |", "dim"),
        (_bar(call, view), style_of(call)),
        ("|", "dim"),
        f"{duration(call.duration_ms):>8} ",
        plain("lost with its recorder" if is_lost else in_words(call.ending), style_of(call)),
        (f"  {', '.join(remarks)}" if remarks else "", "bold" if is_marked else "dim"),
    )


def _about(step: Step, values: bool) -> Iterator[Text | str | None]:
    call = step.call
    reply = f" -> {size(call.content_length)}" if call.content_length is not None else ""
    if values and (call.arguments is not None or call.result is not None):
        yield _whole("Arguments", call.arguments)
        yield _whole("Result", call.result)
    elif call.arguments:
        yield plain(f"({shortened(json.dumps(call.arguments, ensure_ascii=False), 300)}){reply}", "dim")
    else:
        shape = ", ".join(f"{name}: {form}" for name, form in (call.args_shape or {}).items())
        yield plain(f"({shape or 'no arguments'}){reply}", "dim")
    if call.is_error:
        yield plain(call.reason, "red")
        for line in about_exception(call.error_type, step.logged_exception, call.raised_at, call.stack):
            yield plain(line or "", "red")
        yield plain(whose_failure(call.cause, call.blame), "dim")
    if call.slow_at:
        yield plain(slow_line(call.slow_in, call.slow_at), "yellow")
    if call.blocked_ms:
        yield Text(waited_for_the_loop(call.blocked_ms), "yellow")
    if call.truncated:
        yield Text(CUT_TO_FIT, "yellow")
    for log in step.logs[:_MOST_LOGS]:
        yield plain(" ".join(filter(None, ["log", log.level, log.message, log.error_type])), "dim")
    if step.logs[_MOST_LOGS:]:
        yield Text(f"And {counted(len(step.logs) - _MOST_LOGS, 'more log record')}, which --json has.", "dim")
    yield from _about_findings(step)


def _about_repeat(step: Step, first: Call) -> Iterator[Text | str | None]:
    where = "" if first.chain_id == step.call.chain_id else f" of chain {short_id(first.chain_id)}"
    yield plain(f"The same error as at step {first.step}{where}", "dim")
    yield from _about_findings(step)


def _about_findings(step: Step) -> Iterator[Text | str | None]:
    for finding in step.findings:
        summary, *more = about_finding(finding)
        yield kind(finding) + plain(f"  {summary}", "not bold default")
        yield from more


def _whole(title: str, value: object) -> Text | None:
    if value is None:
        return None
    return Text.assemble((f"{title}: ", "dim"), printable(json.dumps(value, ensure_ascii=False)))
