"""`chains` in the terminal: a list, and one chain or task as a waterfall."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from rich.console import Console
from rich.text import Text

from mcpsight.model.calls import UNENDED, Call
from mcpsight.model.chains import Chain, Step, Task, around
from mcpsight.model.documents import timestamp
from mcpsight.model.notes import notes_on
from mcpsight.privacy import printable
from mcpsight.query.chain_list import ChainSummary
from mcpsight.views.terminal.text import (
    HOW_TO_RECORD,
    about_finding,
    details,
    kind,
    plain,
    short_id,
    style_of,
    table,
    terminal,
)
from mcpsight.wording import CUT_TO_FIT, counted, duration, local_time, raised, shortened, size, whose_failure

Item = TypeVar("Item")

MOST_CHAINS = 30
_MOST_REQUESTS = 10
_MOST_LOGS = 10
_MOST_NOTES = 10
_BAR = 24
_INDENT = 8


def show_list(chains: Sequence[ChainSummary], filtered: bool) -> None:
    console = terminal()
    if not chains:
        console.print("No chains match. Try fewer filters." if filtered else f"No chains are recorded. {HOW_TO_RECORD}")
        return
    shown = table(["Chain", "Started", "Server"], ["Steps", "Failed", "Findings", "Took"], ["First failure"])
    for row in chains[:MOST_CHAINS]:
        cause = "" if row.first_cause == "unknown" else f" ({row.first_cause})"
        failure = f"step {row.first_failed_step} {row.first_failed_tool or ''}: {row.first_error_type}{cause}"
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


class _Waterfall(NamedTuple):
    started: float
    total_ms: float
    first_failure: Call | None
    own_chain: str | None
    """None in a task, where all steps are told in full."""
    values: bool
    """Arguments are shown whole, and results too."""


def show_chain(chain: Chain, values: bool = False) -> None:
    console = terminal()
    _heading(console, f"Chain {chain.chain_id} on {chain.server}", chain)
    for note in notes_on(chain):
        console.print(plain(note))
    _steps(
        console,
        chain.timeline,
        _Waterfall(chain.started, chain.total_ms, _first_failure(chain), chain.chain_id, values),
    )
    _surroundings(console, [chain])
    if task_id := chain.steps[0].call.task_id or chain.agent_id:
        console.print(plain(f"For this agent's work on all servers, give the id {task_id}", "dim"))


def show_task(task: Task, values: bool = False) -> None:
    console = terminal()
    _heading(console, f"Task {task.task_id} on {', '.join(task.servers)}", task)
    notes = [f"Chain {short_id(chain.chain_id)}: {note}" for chain in task.chains for note in notes_on(chain)]
    for note in notes[:_MOST_NOTES]:
        console.print(plain(note))
    if notes[_MOST_NOTES:]:
        console.print(f"And {counted(len(notes) - _MOST_NOTES, 'more note')}, which --json has.", style="dim")
    _steps(console, task.steps, _Waterfall(task.started, task.total_ms, _first_failure(task), None, values))
    _surroundings(console, task.chains)


def _first_failure(work: Chain | Task) -> Call | None:
    return next(iter(work.failures), None)


def _heading(console: Console, title: str, work: Chain | Task) -> None:
    figures = f"{counted(len(work.steps), 'step')}, {len(work.failures):,} failed"
    when = f"  {local_time(timestamp(work.started))}, {duration(work.total_ms)}"
    console.print(plain(f"{title}: {figures}", "bold") + Text(when, "not bold dim"))


def _surroundings(console: Console, chains: Sequence[Chain]) -> None:
    for gap in _once_each(chain.gaps for chain in chains):
        missing = f"{counted(gap.dropped, 'event')} of {gap.server} went missing around then ({gap.reason})"
        console.print(Text("\n") + plain(f"{missing}, so steps may be missing here.", "yellow"))
    requests = _once_each(chain.failed_requests for chain in chains)
    for request in requests[:_MOST_REQUESTS]:
        when = f"  in the same session, {local_time(timestamp(request.started))}"
        console.print(Text.assemble("\n", plain(f"{request.name} failed: {request.ending}", "red"), (when, "dim")))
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
    shown = around(steps, view.first_failure or steps[0].call)
    width = min(32, max(len(_name(step.call, view)) for step in shown))
    for step in shown:
        is_told = view.own_chain in (None, step.call.chain_id)
        console.print(_line(step, view, width, is_told))
        if is_told:
            details(console, _about(step, view.values), _INDENT)
    if len(shown) < len(steps):
        console.print(f"These are {len(shown)} of {len(steps):,} calls. --json has them all.", style="dim")


def _name(call: Call, view: _Waterfall) -> Text:
    return plain(call.name) if call.chain_id == view.own_chain else plain(f"{call.server}: {call.name}", "cyan")


def _bar(call: Call, view: _Waterfall) -> str:
    def cell(time: float) -> int:
        return max(0, min(_BAR - 1, int(round((time - view.started) * 1000, 3) / (view.total_ms or 1) * _BAR)))

    start = cell(call.started)
    end = _BAR - 1 if call.outcome == UNENDED else cell(call.ended)
    return (" " * start + "=" * (end - start + 1)).ljust(_BAR)


def _line(step: Step, view: _Waterfall, width: int, is_told: bool) -> Text:
    call = step.call
    is_first_failure = call is view.first_failure
    name = _name(call, view)
    name.truncate(width, overflow="ellipsis", pad=True)
    remarks = ["first failure"] if is_first_failure else []
    remarks += [f"retry of {step.retry_of}"] if step.retry_of else []
    remarks += [] if call.chain_id == view.own_chain else [f"chain {short_id(call.chain_id)}"]
    return Text.assemble(
        (">" if is_first_failure else " ", "bold red"),
        f"{call.step if is_told else ''!s:>4} ",
        name,
        (" |", "dim"),
        (_bar(call, view), style_of(call)),
        ("|", "dim"),
        f"{duration(call.duration_ms):>8} ",
        plain(call.ending, style_of(call)),
        (f"  {', '.join(remarks)}" if remarks else "", "bold" if is_first_failure else "dim"),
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
        yield plain(raised(step.logged_exception, call.raised_at) or "", "red")
        yield plain(whose_failure(call.cause, call.blame), "dim")
    if call.truncated:
        yield Text(CUT_TO_FIT, "yellow")
    for log in step.logs[:_MOST_LOGS]:
        yield plain(" ".join(filter(None, ["log", log.level, log.message, log.error_type])), "dim")
    if step.logs[_MOST_LOGS:]:
        yield Text(f"And {counted(len(step.logs) - _MOST_LOGS, 'more log record')}, which --json has.", "dim")
    for finding in step.findings:
        summary, *more = about_finding(finding)
        yield kind(finding) + plain(f"  {summary}", "not bold default")
        yield from more


def _whole(title: str, value: object) -> Text | None:
    if value is None:
        return None
    return Text.assemble((f"{title}: ", "dim"), printable(json.dumps(value, ensure_ascii=False)))
