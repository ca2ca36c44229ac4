"""Masks a server's log record, and joins it to the call that was running."""

import msgspec

from mcpsight.events import LogEvent
from mcpsight.privacy import Context, masked_name
from mcpsight.record.protocol.calls import context_of
from mcpsight.record.protocol.messages import decode, object_at
from mcpsight.record.recorder import Recorder
from mcpsight.record.taps.inprocess.notes import Logged
from mcpsight.record.taps.inprocess.requests import Request


def record_log(note: Logged, request: Request | None, usual_recorder: Recorder) -> None:
    session = request.link.session if request else None
    recorder = (request.link.recorder if request else None) or usual_recorder
    privacy, context = recorder.server.privacy, _context(note, request, recorder)
    event = LogEvent(
        *recorder.server.stamp(note.at, session.origin.session_id if session else None),
        level=note.level,
        logger=masked_name(note.logger) or "",
    )
    if (context.capture or privacy.capture) == "full":
        event.message = privacy.message(note.text, context)
        event.extra = privacy.content(msgspec.json.decode(note.extra), context) or None
    else:
        event.message = privacy.message(
            note.template, context, trusted=note.wording is None, wording=note.wording or ()
        )
    if note.raised:
        event.error_type, event.error_message = note.raised.name, privacy.message(note.raised.message, context)
    if request and (call := request.call):
        if request.link.ids_are_recorded:
            call.ids.put_on(event)
        else:
            event.tool_name, event.tool_label = call.tool_name, call.ids.tool_label
    recorder.server.record(event)


def _context(note: Logged, request: Request | None, recorder: Recorder) -> Context:
    if note.request is None:
        return Context(capture=context_of(recorder.open_calls).capture)
    if request and request.call:
        return request.call.context
    if request and request.frame and (messages := decode(request.frame)):
        return Context(object_at(messages[0].body, "params"), capture="shape")
    return Context(capture="shape", whole=False)
