"""Masks a server's log record, and joins it to the call that was running."""

import msgspec

from mcpsight.events import LogEvent, Moment
from mcpsight.privacy import Context, masked_name
from mcpsight.record.protocol.calls import Raised, context_of
from mcpsight.record.protocol.messages import decode, object_at
from mcpsight.record.recorder import Recorder
from mcpsight.record.taps.inprocess.recording import RecordingTap
from mcpsight.record.taps.inprocess.running import Running


class LogRecordCopy(msgspec.Struct):
    level: str
    logger: str
    text: str
    template: str
    """`text` without the record's arguments."""
    constants: list[str]
    """The strings of the code that logged it, whose words are the server's own."""
    extra: bytes
    """As JSON."""
    raised: Raised | None
    at: Moment


def record_log(recording: RecordingTap, record: LogRecordCopy, running: Running | None) -> None:
    recorder, session = recording.recorder_for_logs(running), running.connection.session if running else None
    privacy, context = recorder.server.privacy, _context(running, recorder)
    event = LogEvent(
        *recorder.server.stamp(record.at, session.origin.session_id if session else None),
        level=record.level,
        logger=masked_name(record.logger) or "",
    )
    if (context.capture or privacy.capture) == "full":
        event.message = privacy.message(record.text, context)
        event.extra = privacy.content(msgspec.json.decode(record.extra), context) or None
    else:
        event.message = privacy.message(record.template, context, constants=record.constants)
    if raised := record.raised:
        event.error_type = raised.name
        event.error_message = privacy.message(raised.message, context, constants=raised.constants)
    if running and (call := running.call):
        if running.connection.ids_are_recorded:
            call.ids.put_on(event)
        else:
            event.tool_name, event.tool_label = call.tool_name, call.ids.tool_label
    recorder.server.record(event)


def _context(running: Running | None, recorder: Recorder) -> Context:
    if running is None:
        return Context(capture=context_of(recorder.open_calls).capture)
    if running.call:
        return running.call.context
    if running.frame and (messages := decode(running.frame)):
        return Context(object_at(messages[0].body, "params"), capture="shape")
    return Context(capture="shape", whole=False)
