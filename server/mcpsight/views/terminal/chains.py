"""`chains` in the terminal: a list, and one chain as a waterfall."""

import json
from collections.abc import Iterator, Sequence

from rich.console import Console
from rich.text import Text

from mcpsight.query.database import Row
from mcpsight.query.story import around, why_it_failed
from mcpsight.views.terminal.text import (
    HOW_TO_RECORD,
    OUTCOME_STYLES,
    about_finding,
    details,
    kind,
    plain,
    short_id,
    table,
    terminal,
)
from mcpsight.wording import counted, duration, local_time, size

MOST_CHAINS = 30
_BAR = 24
_INDENT = 8


def show_list(chains: Sequence[Row], filtered: bool) -> None:
    console = terminal()
    if not chains:
        console.print("No chains match. Try fewer filters." if filtered else f"No chains are recorded. {HOW_TO_RECORD}")
        return
    shown = table(["Chain", "Started", "Server"], ["Steps", "Failed", "Findings", "Took"], ["First failure"])
    for row in chains[:MOST_CHAINS]:
        failure = f"step {row['first_failed_step']} {row['first_failed_tool'] or ''}: {row['first_error_type']}"
        shown.add_row(
            Text(short_id(row["chain_id"]), "bold"),
            local_time(row["started"]),
            plain(row["server"], "cyan"),
            f"{row['steps']:,}",
            Text(f"{row['errors']:,}", "red" if row["errors"] else ""),
            Text(f"{row['findings']:,}", "yellow" if row["findings"] else ""),
            duration(row["total_ms"]),
            plain(failure if row["errors"] else ""),
        )
    console.print(shown)
    if chains[MOST_CHAINS:]:
        console.print(f"These are the newest {MOST_CHAINS}. For others use --failed, --until or --json.", style="dim")


def show_chain(chain: Row) -> None:
    console, summary = terminal(), chain["summary"]
    figures = f"{counted(summary['steps'], 'step')}, {len(summary['failed_steps']):,} failed"
    when = f"  {local_time(summary['started'])}, {duration(summary['total_ms'])}"
    console.print(
        plain(f"Chain {chain['chain_id']} on {chain['server']}: {figures}", "bold") + Text(when, "not bold dim")
    )
    for note in summary["notes"]:
        console.print(plain(note))
    console.print()
    shown, total = around(chain, next((step for step in chain["steps"] if step["is_error"]), chain["steps"][0]))
    width = min(32, max(len(_name(call, chain)) for call in shown))
    for call in shown:
        _show_call(console, call, chain, width)
    if len(shown) < total:
        console.print(f"These are {len(shown)} of {total:,} calls. --json has them all.", style="dim")
    for finding in chain["findings"]:
        console.print(Text.assemble("\n", kind(finding), ("  in the same session", "dim")))
        details(console, about_finding(finding))


def _name(call: Row, chain: Row) -> Text:
    tool = call["tool_name"] or "(none)"
    return plain(tool) if call["chain_id"] == chain["chain_id"] else plain(f"{call['server']}: {tool}", "cyan")


def _bar(call: Row, total_ms: float) -> str:
    def cell(milliseconds: float) -> int:
        return max(0, min(_BAR - 1, int(milliseconds / (total_ms or 1) * _BAR)))

    start = cell(call["offset_ms"])
    end = _BAR - 1 if call["outcome"] == "unended" else cell(call["offset_ms"] + (call["duration_ms"] or 0))
    return (" " * start + "=" * (end - start + 1)).ljust(_BAR)


def _show_call(console: Console, call: Row, chain: Row, width: int) -> None:
    own = call["chain_id"] == chain["chain_id"]
    first_failure = own and call["is_error"] and call["step"] == chain["summary"]["first_failed_step"]
    style = OUTCOME_STYLES.get(call["outcome"], "red")
    name = _name(call, chain)
    name.truncate(width, overflow="ellipsis", pad=True)
    remarks = ["first failure"] if first_failure else []
    remarks += [f"retry of {call['retry_of']}"] if call["retry_of"] else []
    remarks += [] if own else [f"chain {short_id(call['chain_id'])}"]
    console.print(
        Text.assemble(
            (">" if first_failure else " ", "bold red"),
            f"{call['step'] if own else ''!s:>4} ",
            name,
            (" |", "dim"),
            (_bar(call, chain["summary"]["total_ms"]), style),
            ("|", "dim"),
            f"{duration(call['duration_ms']):>8} ",
            plain(call["error_type"] or call["outcome"], style),
            (f"  {', '.join(remarks)}" if remarks else "", "bold" if first_failure else "dim"),
        )
    )
    if own:
        details(console, _about(call), _INDENT)


def _about(call: Row) -> Iterator[Text | str | None]:
    if call["arguments"]:
        sent = json.dumps(call["arguments"], ensure_ascii=False)[:300]
    else:
        sent = ", ".join(f"{name}: {form}" for name, form in (call["args_shape"] or {}).items()) or "no arguments"
    reply = f" -> {size(call['content_length'])}" if call["content_length"] is not None else ""
    yield plain(f"({sent}){reply}", "dim")
    if call["is_error"] and (reason := why_it_failed(call)):
        yield plain(reason, "red")
    for log in call["logs"][:10]:
        yield plain(" ".join(filter(None, ["log", log["level"], log["message"], log["error_type"]])), "dim")
    for finding in call["findings"]:
        summary, *more = about_finding(finding)
        yield kind(finding) + plain(f"  {summary}", "not bold default")
        yield from more
