"""Turns a server's own log records into events, joined to the call that was running."""

import copy
import json
import logging
from functools import partial
from typing import Any

import msgspec
from pythonjsonlogger.json import JsonFormatter

from mcpsight.events import LogEvent, Moment
from mcpsight.privacy import Context, short_name
from mcpsight.record.protocol.calls import Raised
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess.hooks import running_request
from mcpsight.record.taps.inprocess.link import Running, raised_by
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

# A few seconds' work, which only thousands of records from one call with large arguments reach.
_MOST_SEARCHED = 4 * 10**9

_formatter = JsonFormatter("%(message)s", json_ensure_ascii=False)
_taps: list[Tap] = []


def attach(tap: Tap) -> None:
    if not _taps:
        # A handler of ours on the root logger would turn off a later basicConfig(), and the default output.
        call_handlers = logging.Logger.callHandlers

        def call_handlers_and_record(self: logging.Logger, record: logging.LogRecord) -> None:
            with harmless:
                _copy(record)
            call_handlers(self, record)

        logging.Logger.callHandlers = call_handlers_and_record  # type: ignore[method-assign]
    _taps.append(tap)


def _copy(record: logging.LogRecord) -> None:
    if record.levelno < logging.ERROR and record.name.partition(".")[0] in _PLUMBING:
        return
    running = running_request()
    tap = running.tap if running else _taps[0]
    if tap not in _taps:
        return
    error = record.exc_info[1] if record.exc_info else None
    plain = copy.copy(record)
    plain.exc_info = plain.exc_text = plain.stack_info = None  # A traceback holds source lines and values.
    line = _formatter.format(plain).encode(errors="replace")
    about = {"level": record.levelname.lower(), "logger": short_name(record.name)}
    tap.submit(
        partial(_write, tap, running, about, line, raised_by(error) if error else None, Moment.now()),
        len(line),
    )


def _write(
    tap: Tap, running: Running | None, about: dict[str, Any], line: bytes, raised: Raised | None, at: Moment
) -> None:
    call, session = (running.call, running.link.session) if running else (None, None)
    recorder = (running.link.recorder if running else None) or tap.latest_recorder
    server = recorder.server
    if call:
        arguments, never_kept = [call.arguments], call.never_kept
    else:
        arguments = [*server.recent_arguments, *(other.arguments for other in recorder.open_calls)]
        never_kept = [running.params] if running else []
    source = running or tap
    if not source.log_context.is_of(arguments, never_kept):
        source.log_context = Context(arguments, never_kept)
    privacy, context = server.privacy, source.log_context
    extra = json.loads(line)
    # A dict that is logged becomes extra fields, whose values are kept only under `full`.
    text = str(extra.pop("message", "") or ", ".join(extra))
    if (call is None or call.whole) and context.echoes(privacy.capture).characters_searched < _MOST_SEARCHED:
        about["message"] = privacy.message(text, context)
        about["error_message"] = raised and privacy.message(raised.message, context)
    server.emit(
        LogEvent,
        at,
        session.origin.session_id if session else None,
        error_type=raised.name if raised else None,
        extra=privacy.content(extra, context) or None,
        **about,
        **(msgspec.structs.asdict(call.ids) if call else {}),
    )
