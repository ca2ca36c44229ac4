"""Turns a server's own log records into events, joined to the call that was running."""

import logging
import re
import sys
from collections.abc import Mapping
from functools import lru_cache, partial
from types import CodeType, FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from mcpsight.events import LogEvent, Moment
from mcpsight.privacy import MASK, Context, masked_name
from mcpsight.record.protocol.calls import Raised, context_of
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess.link import Running, raised_by
from mcpsight.record.taps.inprocess.streams import running_request
from mcpsight.record.taps.threaded import ThreadedTap

# Below ERROR these repeat whole messages, URLs and headers, and none of it is the server's own word.
_PLUMBING = frozenset(
    {
        "mcp",
        "fastmcp",
        "uvicorn",
        "sse_starlette",
        "asyncio",
        "httpx",
        "httpx2",
        "httpcore",
        "httpcore2",
        "urllib3",
    }
)

_STANDARD_FIELDS = frozenset([*vars(logging.makeLogRecord({})), "message", "asctime"])
_PLACEHOLDER = re.compile(r"%(?:\([^)]*\))?[-#0 +]*(?:\*|\d+)?(?:\.(?:\*|\d+))?[hlL]?[a-zA-Z%]")
_LONGEST = 64 * 1024
_MOST_FRAMES = 12

_encode = msgspec.json.Encoder(enc_hook=str).encode
_taps: WeakKeyDictionary[ThreadedTap, None] = WeakKeyDictionary()
_attached = False


class _Copy(NamedTuple):
    """Taken on the server's side, since it may change the objects later."""

    level: str
    logger: str
    text: str
    template: str
    """`text` without the record's arguments."""
    wording: frozenset[str] | None
    """Of a template that was put together at run time, as an f-string is: the words that its source code gives."""
    extra: bytes
    raised: Raised | None
    at: Moment


def attach(tap: ThreadedTap) -> None:
    global _attached
    if not _attached:
        _attached = True
        # A handler of ours on the root logger would turn off a later basicConfig(), and the default output.
        call_handlers = logging.Logger.callHandlers

        def call_handlers_and_record(self: logging.Logger, record: logging.LogRecord) -> None:
            with harmless:
                _submit(record)
            call_handlers(self, record)

        logging.Logger.callHandlers = call_handlers_and_record  # type: ignore[method-assign]
    _taps[tap] = None


def _submit(record: logging.LogRecord) -> None:
    if record.levelno < logging.ERROR and record.name.partition(".")[0] in _PLUMBING:
        return
    running = running_request()
    tap = running.tap if running else next(iter(_taps), None)
    if tap is not None and tap in _taps:
        copy = _copy(record)
        tap.submit(partial(_write, tap, running, copy), len(copy.text) + len(copy.extra))


def _copy(record: logging.LogRecord) -> _Copy:
    extra = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
    wording = None
    if isinstance(record.msg, Mapping) or record.msg == "":
        # Structured logging: the names of the fields are all that can be said.
        extra |= record.msg if isinstance(record.msg, Mapping) else {}
        text = template = ", ".join(map(str, extra))
        wording = frozenset[str]()
    else:
        text = record.getMessage()
        template = str(record.msg) if isinstance(record.msg, str | BaseException) else MASK
        if record.args:
            template = _PLACEHOLDER.sub(lambda found: "%" if found[0] == "%%" else MASK, template)
        if isinstance(record.msg, str):
            wording = _wording_of(record)
    # Only the exception itself: a traceback holds source lines and values.
    passed = record.args if isinstance(record.args, tuple) else ()
    errors = (record.exc_info[1] if record.exc_info else None, *passed)
    error = next((error for error in errors if isinstance(error, BaseException)), None)
    return _Copy(
        record.levelname.lower(),
        record.name,
        _valid(text),
        _valid(template),
        wording,
        _encoded(extra),
        raised_by(error) if error else None,
        Moment.now(),
    )


def _valid(text: str) -> str:
    return text[:_LONGEST].encode(errors="replace").decode()


def _encoded(extra: dict[str, Any]) -> bytes:
    try:
        return _encode(extra)
    except (TypeError, ValueError, RecursionError):
        return _encode({_valid(str(name)): _valid(str(value)) for name, value in extra.items()})


def _wording_of(record: logging.LogRecord) -> frozenset[str] | None:
    frame: FrameType | None = sys._getframe(3)
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        if frame.f_code.co_filename == record.pathname:
            is_literal = any(record.msg is constant for constant in frame.f_code.co_consts)
            return None if is_literal else _words_of_fragments(frame.f_code)
        frame = frame.f_back
    return frozenset()


@lru_cache(maxsize=256)
def _words_of_fragments(code: CodeType) -> frozenset[str]:
    """A constant that is made to be joined with something, such as "found " or "{} rows", is wording."""
    fragments = (
        text for text in code.co_consts if isinstance(text, str) and re.search(r"^[ :,.]|[ :=(]$|\{\w*\}|%[sdr]", text)
    )
    return frozenset(word for text in fragments for word in re.findall(r"[^\W\d_]+", text))


def _write(tap: ThreadedTap, running: Running | None, copy: _Copy) -> None:
    call, session = (running.call, running.link.session) if running else (None, None)
    recorder = (running.link.recorder if running else None) or tap.latest_recorder
    privacy = recorder.server.privacy
    if call:
        context = call.context
    elif running:
        context = Context(running.params, capture="shape")
    else:
        context = Context(capture=context_of(recorder.open_calls).capture)
    event = LogEvent(
        *recorder.server.stamp(copy.at, session.origin.session_id if session else None),
        level=copy.level,
        logger=masked_name(copy.logger) or "",
    )
    if (context.capture or privacy.capture) == "full":
        event.message = privacy.message(copy.text, context)
        event.extra = privacy.content(msgspec.json.decode(copy.extra), context) or None
    else:
        event.message = privacy.message(
            copy.template, context, trusted=copy.wording is None, wording=copy.wording or ()
        )
    if copy.raised:
        event.error_type, event.error_message = copy.raised.name, privacy.message(copy.raised.message, context)
    if call and running and running.link.ids_are_recorded:
        call.ids.put_on(event)
    elif call:  # A proxy in front records this call, under ids of its own.
        event.tool_name, event.tool_label = call.tool_name, call.ids.tool_label
    recorder.server.record(event)
