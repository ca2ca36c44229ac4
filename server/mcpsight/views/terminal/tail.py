"""`tail` in the terminal: one line for each call, failed request, finding or gap."""

import time
from collections import deque
from datetime import UTC, datetime, timedelta

from rich.console import Console
from rich.text import Text

from mcpsight.events import DiagnosisEvent, GapEvent
from mcpsight.log.files import ReadError
from mcpsight.log.follow import Follower, position_near_the_end
from mcpsight.model.assembly import Assembler
from mcpsight.model.calls import Call
from mcpsight.model.documents import timestamp
from mcpsight.model.findings import Finding
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.query.users import hashes_of
from mcpsight.record.stderr import warn
from mcpsight.settings import Settings
from mcpsight.views.status import down_at
from mcpsight.views.terminal.calls import call_line
from mcpsight.views.terminal.report import show_down
from mcpsight.views.terminal.text import kind, plain, short_id, subject, terminal
from mcpsight.wording import counted, local_time

Shown = Call | Finding | DiagnosisEvent | GapEvent

_FIRST_LINES = 10
_LAST_BYTES = 1024 * 1024
_POLL_SECONDS = 0.2
_OUTAGE_POLL_SECONDS = 15


def follow(settings: Settings, selection: Selection) -> None:
    """Returns once the selection's end has passed."""
    logs, outages = settings.logs, _OutageWatch(settings, selection)
    user_hashes = hashes_of(selection.user, [settings.home]) if selection.user else ()
    start = selection.since or (selection.until or datetime.now(UTC)) - timedelta(days=1)
    near_the_end = {} if selection.since else position_near_the_end(logs, start.timestamp(), _LAST_BYTES)
    has_skipped = bool(near_the_end)
    follower, assembler, console = Follower(logs, near_the_end, start.timestamp()), Assembler(), terminal()
    waiting: deque[tuple[float, Shown]] = deque(maxlen=None if selection.since else _FIRST_LINES)
    while True:
        outages.look(console)
        is_over = selection.span[1] < time.time() - 1
        batch = follower.read()
        for entry in batch or []:
            seen = assembler.see(*entry)
            is_quiet_read = isinstance(seen, Call) and seen.method and not seen.is_error
            if isinstance(seen, Shown) and not is_quiet_read and selection.admits(entry, user_hashes):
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


class _OutageWatch:
    """Says when a server goes down, and when it is back."""

    def __init__(self, settings: Settings, selection: Selection) -> None:
        self._settings, self._selection = settings, selection
        self._down: set[str] = set()
        self._next_look = 0.0

    def look(self, console: Console) -> None:
        if time.monotonic() < self._next_look:
            return
        self._next_look = time.monotonic() + _OUTAGE_POLL_SECONDS
        try:
            with Recordings([], self._selection, self._settings.home) as recordings:
                down = down_at(recordings, self._settings, min(time.time(), self._selection.span[1]))
        except ReadError as error:
            warn(f"cannot tell whether a server is down: {error}")
            return
        show_down(console, [outage for outage in down if outage.server not in self._down])
        before, self._down = self._down, {outage.server for outage in down}
        for server in sorted(before - self._down):
            console.print(plain(f"{local_time(timestamp(time.time()))}  {server} is no longer down.", "green"))


def _line(moment: float, shown: Shown) -> Text:
    if isinstance(shown, Call):
        return call_line(shown)
    when = plain(local_time(timestamp(moment)), "dim")
    if isinstance(shown, GapEvent):
        missing = plain(f"{counted(shown.dropped, 'event')} missing: {shown.reason}", "yellow")
        return Text("  ").join([when, subject(shown.server, None), missing])
    if isinstance(shown, Finding):
        parts = [kind(shown), plain(shown.summary)]
    else:
        parts = [plain(f"A model's guess ({shown.model}): {shown.summary}")]
    parts += [Text("shortened to fit", "yellow")] * shown.truncated
    place = f"chain {short_id(shown.chain_id)} step {shown.step}" if shown.chain_id else ""
    return Text("  ").join(filter(None, [when, subject(shown.server, shown.tool_name), *parts, Text(place, "dim")]))
