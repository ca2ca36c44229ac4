"""The log that many servers write by hand: a line with a `direction` when a call starts, and one when it ends."""

import re
from collections.abc import Iterator

from mcpsight.events import CallEvent
from mcpsight.importers.happenings import LoggedCall
from mcpsight.importers.log_file import LogFile
from mcpsight.log.lines import read_line
from mcpsight.record.protocol.errors import Ending

SIGNATURE = re.compile(rb'^(?![^\n]*"event": ?")[^\n]*"direction": ?"(?:request|response|error)"', re.MULTILINE)


def read(file: LogFile) -> Iterator[LoggedCall]:
    started: dict[tuple[str | None, str | None], LoggedCall] = {}
    for line in filter(bytes.strip, file.lines()):
        time, event = read_line(line) or (0, None)
        if not isinstance(event, CallEvent):
            file.skip("line that is no call")
            continue
        key = event.tool_name, event.request_id
        call = started.pop(key, None) if event.direction != "request" else None
        call = call or LoggedCall(
            conversation=event.session_id or "",
            call_id=event.request_id or event.timestamp,
            server=event.server,
            tool=event.tool_name or "",
            arguments=event.arguments,
            asked=time - (event.duration_ms or 0) / 1000,
            ended=time,
        )
        if event.direction == "request":
            started[key] = call
            continue
        call.ended, call.exception = max(time, call.asked), event.error_type
        call.duration = None if event.duration_ms is None else event.duration_ms / 1000
        outcome = event.outcome or "ok"
        call.ending = Ending(outcome, event.error_message or "", size=event.content_length, whole=False)
        yield call
    yield from started.values()
