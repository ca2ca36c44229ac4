"""How long a call took, from the log that Claude Code keeps for each server.

A transcript's own times do not tell: they include the wait for permission, and for the calls before it.
"""

import re
import time
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from mcpsight.importers.happenings import LoggedCall, comparable
from mcpsight.importers.log_file import LogFile, changed_at
from mcpsight.importers.places import claude_code_caches
from mcpsight.log.files import ReadError

_CALLING = re.compile(r"Calling MCP tool: (.+)|Tool '(.+?)' (?:completed successfully|failed after)")
_VERSION = re.compile(r'Connection established with .*"serverVersion":\{[^{}]*"version":"([^"]+)"')


class _DebugLine(msgspec.Struct, rename="camel"):
    timestamp: str | None = None
    session_id: str = ""
    debug: str = ""


class _CallSpan(NamedTuple):
    started: float
    ended: float
    server_version: str | None


_Spans = dict[tuple[str, str], list[_CallSpan]]


class _ServerLogs(msgspec.Struct):
    listed_at: float = 0
    sizes: dict[Path, int] = {}
    spans: _Spans = {}


_WRITTEN_WITHIN = 5
_LINE = msgspec.json.Decoder(_DebugLine)


class CallTimes:
    def __init__(self, transcript: Path) -> None:
        self._transcript = transcript
        self._spans: dict[str, _Spans] = {}
        self._last_end: dict[tuple[str, str], float] = {}

    def add_to(self, call: LoggedCall) -> None:
        """Only where one span alone can be this call's."""
        if call.server not in self._spans:
            self._spans[call.server] = _spans_for(self._transcript, call.server)
        spans = self._spans[call.server].get((call.conversation, comparable(call.tool)))
        if not spans:
            return
        after = max(call.asked, self._last_end.get((call.server, call.tool), 0))
        self._last_end[call.server, call.tool] = call.ended
        within = spans[bisect_left(spans, (after,)) : bisect_right(spans, (call.ended,))]
        if len(within) == 1 and within[0].ended <= call.ended:
            started, call.finished, version = within[0]
            call.duration, call.server_version = call.finished - started, call.server_version or version


def _spans_for(transcript: Path, server: str) -> _Spans:
    project = next((folder for folder in transcript.parents if folder.parent.name == "projects"), None)
    if project is None:
        return {}
    logs = _logs_of(project, server)
    # A project has a log for each session, so they are listed again only for a transcript that is newer than the list.
    if logs.listed_at < changed_at(transcript) + _WRITTEN_WITHIN:
        logs.listed_at, name = time.time(), "mcp-logs-" + re.sub(r"[^A-Za-z0-9]", "-", server)
        with suppress(OSError):
            folders = [cache / project.name / name for cache in claude_code_caches(project.parent)]
            sizes = {log: log.stat().st_size for folder in folders for log in sorted(folder.glob("*.jsonl"))}
            if sizes != logs.sizes:
                logs.sizes, logs.spans = sizes, _spans_in(sizes)
    return logs.spans


@lru_cache(maxsize=256)
def _logs_of(_project: Path, _server: str) -> _ServerLogs:
    return _ServerLogs()


def _spans_in(logs: Iterable[Path]) -> _Spans:
    """By session and tool. Calls of one tool that overlap cannot be told apart, and get no span."""
    spans: defaultdict[tuple[str, str], list[_CallSpan]] = defaultdict(list)
    for path in logs:
        log, version = LogFile(path), None
        started: defaultdict[tuple[str, str], list[float | None]] = defaultdict(list)
        with suppress(ReadError):
            for line in filter(None, (log.decoded(line, _LINE) for line in log.lines())):
                if told := _VERSION.match(line.debug):
                    version = told[1]
                elif (step := _CALLING.match(line.debug)) and (at := log.time_of(line.timestamp)):
                    key = line.session_id, comparable(step[1] or step[2])
                    if step[1]:
                        started[key] = [None] * (len(started[key]) + 1) if started[key] else [at]
                    elif started[key] and (start := started[key].pop()):
                        spans[key].append(_CallSpan(start, at, version))
    return {key: sorted(found, key=lambda span: span.started) for key, found in spans.items()}
