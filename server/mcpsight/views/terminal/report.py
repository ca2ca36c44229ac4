"""`report` and `check` in the terminal."""

from collections.abc import Sequence
from itertools import groupby

from rich.console import Console
from rich.text import Text

from mcpsight.query.database import Row
from mcpsight.query.report import BYTES_PER_TOKEN
from mcpsight.query.story import why_it_failed
from mcpsight.views.terminal.text import (
    HOW_TO_RECORD,
    about_finding,
    details,
    kind,
    plain,
    short_id,
    subject,
    table,
    terminal,
)
from mcpsight.wording import counted, duration, local_span, local_time, share, size

_MOST_GROUPS = 20
_MOST_TOOLS = 50
_MOST_COSTS = 10
_MOST_HINTS = 5


def show_report(report: Row, filtered: bool, where: str) -> None:
    console = terminal()
    if report["calls"] or report["findings"] or report["unended"]:
        console.print(_headline(report))
    elif filtered:
        console.print("No calls match. Try fewer filters.")
    else:
        console.print(plain(f"No calls are recorded in {where}. {HOW_TO_RECORD}"))
    _caveats(console, report)
    _findings(console, report["findings"])
    _failures(console, report["failures"])
    _latency(console, report["tools"])
    _context(console, report["context"])


def show_check(verdict: Row, over: str) -> None:
    console = terminal()
    result = Text("OK", "bold green") if verdict["ok"] else Text("FAILED", "bold red")
    console.print(Text.assemble(result, f" {over}: ", _headline(verdict)))
    _caveats(console, verdict)
    for alert in _section(console, "Alerts", verdict["alerts"], _MOST_GROUPS):
        chain = Text(f"chain {short_id(alert['chain_id'])}" if alert["chain_id"] else "", "dim")
        console.print(Text("  ").join([Text(alert["rule"], "bold red"), subject(alert), chain]))
        details(console, [alert["summary"]])
    _findings(console, verdict["findings"])


def _headline(report: Row) -> Text:
    calls, errors = report["calls"], report["errors"]
    text = f"{counted(calls, 'call')}, {errors:,} failed ({share(errors, calls)})"
    if report["unended"]:
        text += f", {report['unended']:,} unended"
    when = f"  {local_span(report['first'], report['last'])}" if report["first"] else ""
    return Text.assemble((text, "bold"), (when, "dim"))


def _caveats(console: Console, report: Row) -> None:
    if skipped := report["skipped_lines"]:
        console.print(
            f"Skipped {counted(skipped, 'line')}: each must be one whole event, in UTF-8 JSON.", style="yellow"
        )
    if dropped := report["dropped_events"]:
        console.print(f"Missing {counted(dropped, 'event')}: the gap events in the log say why.", style="yellow")


def _section(console: Console, title: str, rows: Sequence[Row], most: int) -> Sequence[Row]:
    if rows:
        cut = f"  the first {most} of {len(rows):,}; for the rest use --server, --tool or --json" * (len(rows) > most)
        console.print(Text.assemble("\n", (title, "bold underline"), (cut, "dim")))
    return rows[:most]


def _heading(name: Text, group: Row) -> Text:
    figures = [f"{group['count']:,} times"] if group["count"] > 1 else []
    if group.get("rate") and group["rate"] <= 1 and (figures or "error_type" in group):
        figures.append(f"{share(group['rate'])} of its calls")
    figures.append(local_span(group["first"], group["last"]))
    figures += filter(None, map(_place, group["samples"][:1]))
    return Text("  ").join([name, subject(group), Text(", ".join(figures), "dim")])


def _place(sample: Row) -> str:
    step = f" step {sample['step']}" if sample["step"] else ""
    return f"chain {short_id(sample['chain_id'])}{step}" if sample["chain_id"] else ""


def _findings(console: Console, groups: Sequence[Row]) -> None:
    for group in _section(console, "Findings", groups, _MOST_GROUPS):
        console.print(_heading(kind(group), group))
        for newest in group["samples"][:1]:
            guess = next(filter(None, (sample["diagnosis"] for sample in group["samples"])), None)
            details(console, about_finding(newest | {"diagnosis": guess}))


def _failures(console: Console, groups: Sequence[Row]) -> None:
    for group in _section(console, "Errors", groups, _MOST_GROUPS):
        console.print(_heading(plain(group["error_type"], "bold red"), group))
        # An earlier sample is shown only if it adds a reason.
        reasons = {why_it_failed(sample): sample for sample in reversed(group["samples"])}
        for newest in group["samples"][:1]:
            details(console, [why_it_failed(newest)])
            del reasons[why_it_failed(newest)]
        for reason, sample in reversed(reasons.items()):
            where = ", ".join(filter(None, [local_time(sample["timestamp"]), _place(sample)]))
            details(console, [plain(reason) + plain(f"  {where}", "dim")])


def _names(row: Row) -> list[Text]:
    return [plain(row["server"]), plain(row["tool_name"] or "(none)")]


def _latency(console: Console, tools: Sequence[Row]) -> None:
    shown = table(["Server", "Tool"], ["Calls", "Errors", "p50", "p95", "p99", "Max"], ["Slowest"])
    for row in _section(console, "Latency", tools, _MOST_TOOLS):
        errors = Text(f"{row['errors']:,} ({share(row['errors'], row['calls'])})", "red") if row["errors"] else "0"
        latencies = [duration(row[f"{figure}_ms"]) for figure in ("p50", "p95", "p99", "max")]
        shown.add_row(
            *_names(row), f"{row['calls']:,}", errors, *latencies, Text(short_id(row["slowest_chain_id"]), "dim")
        )
    if tools:
        console.print(shown)
    outliers = sorted((row for row in tools if row["has_outlier"]), key=lambda row: -row["max_ms"])
    for row in outliers[:_MOST_HINTS]:
        look = f" See chain {short_id(row['slowest_chain_id'])}." if row["slowest_chain_id"] else ""
        hint = (
            f": the slowest call took {duration(row['max_ms'])}, ten times the median ({duration(row['p50_ms'])}) "
            f"or more. Look for a cold start, a lock or a large input.{look}"
        )
        console.print(Text.assemble(("Hint ", "yellow"), subject(row), hint))


def _context(console: Console, costs: Sequence[Row]) -> None:
    known = [row for row in costs if row["calls"] and (row["reply_bytes"] or row["definition_bytes"])]
    shown = table(["Server", "Tool"], ["Definition", "~Tokens", "Replies", "~Tokens", "Largest"], ["In chain"])
    for row in _section(console, "Cost in the model's context", known, _MOST_COSTS):
        tokens = row["estimated_definition_tokens"]
        shown.add_row(
            *_names(row),
            size(row["definition_bytes"]),
            f"~{tokens:,}" if tokens else "-",
            size(row["reply_bytes"]),
            f"~{row['estimated_reply_tokens']:,}",
            size(row["max_reply_bytes"]),
            Text(short_id(row["largest_chain_id"]), "dim"),
        )
    if known:
        console.print(shown)
    unused = sorted((row for row in costs if not row["calls"]), key=lambda row: row["server"])
    for server, some in groupby(unused, lambda row: row["server"]):
        rows = list(some)
        names = ", ".join(row["tool_name"] for row in rows[:10]) + (
            f" and {len(rows) - 10:,} more" if rows[10:] else ""
        )
        tokens = sum(row["estimated_definition_tokens"] for row in rows)
        console.print(plain(f"Never called on {server}, yet ~{tokens:,} tokens of every prompt: {names}"))
    if known or unused:
        console.print(f"Tokens are estimates, at {BYTES_PER_TOKEN} bytes each.", style="dim")
