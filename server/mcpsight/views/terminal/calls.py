"""`calls` in the terminal, and the one line for a call that `tail` shares."""

from collections.abc import Sequence

from rich.text import Text

from mcpsight.model.calls import Call
from mcpsight.model.documents import timestamp
from mcpsight.settings import Settings
from mcpsight.views.terminal.text import plain, short_id, show_trace_link, style_of, subject, terminal
from mcpsight.wording import duration, in_words, local_time, slow_line, whose_failure


def show_calls(calls: Sequence[Call], settings: Settings) -> None:
    console = terminal()
    for call in calls:
        console.print(call_line(call), soft_wrap=True)
        show_trace_link(console, settings, call.server, call.trace_id)


def call_line(call: Call) -> Text:
    parts = [
        plain(local_time(timestamp(call.time)), "dim"),
        subject(call.server, call.method or call.tool_name),
        plain(in_words(call.ending), style_of(call)),
        Text(duration(call.duration_ms)),
        plain(caller_of(call), "magenta"),
        plain(call.reason),
        plain(whose_failure(call.cause, call.blame) if call.is_error else "", "dim"),
        plain(slow_line(call.slow_in, call.slow_at) if call.slow_at else "", "yellow"),
        plain(f"{duration(call.blocked_ms)} behind a blocked event loop" if call.blocked_ms else "", "yellow"),
        Text("shortened to fit" * call.truncated, "yellow"),
        Text(f"call {short_id(call.span_id, 12)}" if call.chain_id and call.span_id else "", "dim"),
    ]
    return Text("  ").join(filter(None, parts))


def caller_of(call: Call) -> str:
    names = {"user": call.user, "tenant": call.tenant, "client": call.client}
    return ", ".join(f"{what} {name}" for what, name in names.items() if name)
