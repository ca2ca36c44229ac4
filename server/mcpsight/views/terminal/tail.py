"""`tail` in the terminal: one line for each call, failed request, finding or gap."""

import time
from collections import deque
from datetime import UTC, datetime, timedelta
from pathlib import Path

from rich.text import Text

from mcpsight.events import DiagnosisEvent, GapEvent
from mcpsight.log.follow import Follower, position_near_the_end
from mcpsight.model.assembly import Assembler
from mcpsight.model.calls import Call
from mcpsight.model.documents import timestamp
from mcpsight.model.findings import Finding
from mcpsight.query.selection import Selection
from mcpsight.record.stderr import warn
from mcpsight.views.terminal.text import kind, plain, short_id, style_of, subject, terminal
from mcpsight.wording import counted, duration, local_time, whose_failure

Shown = Call | Finding | DiagnosisEvent | GapEvent

_FIRST_LINES = 10
_LAST_BYTES = 1024 * 1024
_POLL_SECONDS = 0.2


def follow(logs: Path, selection: Selection) -> None:
    """Returns once the selection's end has passed."""
    start = selection.since or (selection.until or datetime.now(UTC)) - timedelta(days=1)
    near_the_end = {} if selection.since else position_near_the_end(logs, start.timestamp(), _LAST_BYTES)
    has_skipped = bool(near_the_end)
    follower, assembler, console = Follower(logs, near_the_end, start.timestamp()), Assembler(), terminal()
    waiting: deque[tuple[float, Shown]] = deque(maxlen=None if selection.since else _FIRST_LINES)
    while True:
        is_over = selection.span[1] < time.time() - 1
        batch = follower.read()
        for entry in batch or []:
            seen = assembler.see(*entry)
            is_quiet_read = isinstance(seen, Call) and seen.method and not seen.is_error
            if isinstance(seen, Shown) and not is_quiet_read and selection.admits(entry):
                waiting.append((entry.time, seen))
        if batch is None and has_skipped:
            has_skipped = False
            if len(waiting) < _FIRST_LINES:
                follower, assembler = Follower(logs, {}, start.timestamp()), Assembler()
                waiting.clear()
                continue
        if batch is None or waiting.maxlen is None:
            for moment, shown in waiting:
                console.print(_line(moment, shown), soft_wrap=True)
            waiting = deque()
        if batch is None:
            for problem in follower.problems.values():
                warn(problem)
            if is_over:
                return
            time.sleep(_POLL_SECONDS)


def _line(moment: float, shown: Shown) -> Text:
    when = plain(local_time(timestamp(moment)), "dim")
    if isinstance(shown, GapEvent):
        missing = plain(f"{counted(shown.dropped, 'event')} missing: {shown.reason}", "yellow")
        return Text("  ").join([when, subject(shown.server, None), missing])
    name = shown.tool_name
    if isinstance(shown, Call):
        name = shown.method or name
        parts = [plain(shown.ending, style_of(shown)), Text(duration(shown.duration_ms)), plain(shown.reason)]
        parts += [plain(whose_failure(shown.cause, shown.blame), "dim")] * shown.is_error
    elif isinstance(shown, Finding):
        parts = [kind(shown), plain(shown.summary)]
    else:
        parts = [plain(f"A model's guess ({shown.model}): {shown.summary}")]
    parts += [Text("shortened to fit", "yellow")] * shown.truncated
    place = f"chain {short_id(shown.chain_id)} step {shown.step}" if shown.chain_id else ""
    return Text("  ").join(filter(None, [when, subject(shown.server, name), *parts, Text(place, "dim")]))
