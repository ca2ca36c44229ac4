"""Copies a server's own log records, at once, since it may change the objects in them later."""

import logging
import re
import sys
from collections.abc import Mapping
from functools import partial
from types import FrameType
from typing import Any
from weakref import WeakKeyDictionary

import msgspec

from mcpsight.events import Moment
from mcpsight.privacy import MASK
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess.exceptions import constants_of, raised_by
from mcpsight.record.taps.inprocess.frames import valid
from mcpsight.record.taps.inprocess.log_events import LogRecordCopy, record_log
from mcpsight.record.taps.inprocess.running import running_request
from mcpsight.record.taps.inprocess.tap import Tap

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
_taps: WeakKeyDictionary[Tap, None] = WeakKeyDictionary()
_attached = False


def attach(tap: Tap) -> None:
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
        tap.recording.submit(partial(record_log, tap.recording, copy, running), 1 + len(copy.text) + len(copy.extra))


def _copy(record: logging.LogRecord) -> LogRecordCopy:
    extra = {name: value for name, value in vars(record).items() if name not in _STANDARD_FIELDS}
    constants = []
    if isinstance(record.msg, Mapping) or record.msg == "":
        # Structured logging: the names of the fields are all that can be said.
        extra |= record.msg if isinstance(record.msg, Mapping) else {}
        text = template = ", ".join(map(str, extra))
    else:
        text = record.getMessage()
        template = str(record.msg) if isinstance(record.msg, str | BaseException) else MASK
        if record.args:
            template = _PLACEHOLDER.sub(lambda found: "%" if found[0] == "%%" else MASK, template)
        if isinstance(record.msg, str):
            constants = _constants_behind(record)
    # Only the exception itself: a traceback holds source lines and values.
    passed = record.args if isinstance(record.args, tuple) else ()
    errors = (record.exc_info[1] if record.exc_info else None, *passed)
    error = next((error for error in errors if isinstance(error, BaseException)), None)
    return LogRecordCopy(
        record.levelname.lower(),
        _valid(record.name),
        _valid(text),
        _valid(template),
        constants,
        _encoded(extra),
        raised_by(error) if error else None,
        Moment.now(),
    )


def _valid(text: str) -> str:
    return valid(text[:_LONGEST])


def _encoded(extra: dict[str, Any]) -> bytes:
    try:
        return _encode(extra)
    except (TypeError, ValueError, RecursionError):
        return _encode({_valid(str(name)): _valid(str(value)) for name, value in extra.items()})


def _constants_behind(record: logging.LogRecord) -> list[str]:
    frame: FrameType | None = sys._getframe(3)
    for _ in range(_MOST_FRAMES):
        if frame is None:
            break
        if frame.f_code.co_filename == record.pathname:
            is_literal = any(record.msg is constant for constant in frame.f_code.co_consts)
            return [_valid(record.msg)] if is_literal else constants_of(frame.f_code)
        frame = frame.f_back
    return []
