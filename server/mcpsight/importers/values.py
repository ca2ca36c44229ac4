"""Finds a recorded call's real arguments and result in the client's transcript. Nothing here is stored."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mcpsight.events import CallEvent
from mcpsight.importers.feed import Feed
from mcpsight.importers.formats import format_of, logs_in
from mcpsight.importers.happenings import LONGEST_CALL, Happening, LoggedCall, LoggedMessage, comparable
from mcpsight.importers.log_file import LogFile, changed_at
from mcpsight.importers.recorded import SLACK
from mcpsight.log.files import ReadError
from mcpsight.log.home import hash_key, replace
from mcpsight.model.calls import Call
from mcpsight.record.protocol.errors import ending_of
from mcpsight.record.protocol.messages import decode, object_at
from mcpsight.settings import Settings

_PLACES = "imported.json"
_MOST_PLACES = 1000


class Values(NamedTuple):
    tool: str
    """As it was called, which may be a dispatcher that ran the recorded tool."""
    arguments: Any
    result: Any
    """None if the client did not keep it."""


def remember_places(home: Path, paths: Sequence[Path]) -> None:
    """So that values are found in a transcript that is not where its client put it."""
    places = dict.fromkeys([*(str(path.resolve()) for path in paths), *map(str, _places(home))])
    with suppress(OSError, UnicodeError):
        replace(home, _PLACES, msgspec.json.encode(list(places)[:_MOST_PLACES]))


def _places(home: Path) -> list[Path]:
    try:
        return [Path(place) for place in msgspec.json.decode((home / _PLACES).read_bytes(), type=list[str])]
    except (OSError, ValueError):
        return []


def add_values(calls: Sequence[Call], settings: Settings, also_in: Sequence[Path] = ()) -> int:
    """Fills in what the recording did not capture. Returns how many calls are left with no values at all."""
    lacking = [call for call in calls if call.result is None or call.truncated]
    missing = 0
    for call, values in zip(lacking, values_of(lacking, settings, also_in), strict=True):
        if values:
            call.arguments, call.result = values.arguments, values.result or call.result
        elif call.arguments is None and call.result is None:
            missing += 1
    return missing


def values_of(calls: Sequence[Call], settings: Settings, also_in: Sequence[Path] = ()) -> list[Values | None]:
    """One answer for each call, in order."""
    found: list[Values | None] = [None] * len(calls)
    if not calls:
        return found
    earliest, latest = min(call.started for call in calls) - SLACK, max(call.started for call in calls) + SLACK
    wanted: dict[tuple[str, str | None], list[int]] = {}
    for place, call in sorted(enumerate(calls), key=lambda each: each[1].started):
        wanted.setdefault((comparable(call.tool_name), call.client_call_id or call.args_hash), []).append(place)
    feed = Feed("values", settings, hash_key(settings.home, settings.hash_key))
    for path in _transcripts(settings.home, also_in, earliest):
        for logged in _calls_between(path, earliest, latest):
            start = next((event for event in feed.events_of(logged) if isinstance(event, CallEvent)), None)
            keys = (
                [(comparable(start.tool_name), key) for key in (start.client_call_id, start.args_hash)] if start else []
            )
            for place in (place for key in keys for place in wanted.get(key, ())):
                if found[place] is None and logged.earliest - SLACK <= calls[place].started <= logged.ended + SLACK:
                    found[place] = Values(logged.tool, logged.arguments, _result(logged))
                    break
            if None not in found:
                return found
    return found


def _transcripts(home: Path, also_in: Sequence[Path], since: float) -> list[Path]:
    named = [path for path in (*also_in, *_places(home)) if path.is_file() or path.is_dir()]
    recent = sorted((file for file in logs_in([]) if changed_at(file) >= since), key=changed_at)
    return list(dict.fromkeys([*(logs_in(named) if named else ()), *recent]))


def _calls_between(path: Path, earliest: float, latest: float) -> Iterator[LoggedCall]:
    with suppress(ReadError):
        if found := format_of(path):
            for logged in _whole_calls(found.read(LogFile(path))):
                if logged.asked > latest + LONGEST_CALL:
                    return
                if logged.earliest <= latest and logged.ended >= earliest:
                    yield logged


def _whole_calls(happenings: Iterable[Happening]) -> Iterator[LoggedCall]:
    asked: dict[str, LoggedCall] = {}
    for each in happenings:
        if isinstance(each, LoggedCall):
            yield each
        for message in decode(each.frame) if isinstance(each, LoggedMessage) else ():
            assert isinstance(each, LoggedMessage)
            key, params = ascii([each.server, message.body.get("id")]), object_at(message.body, "params")
            if message.body.get("method") == "tools/call" and message.whole:
                if unanswered := asked.pop(key, None):
                    yield unanswered
                asked[key] = LoggedCall(
                    conversation="",
                    call_id=key,
                    server=each.server,
                    tool=str(params.get("name")),
                    arguments=params.get("arguments"),
                    asked=each.time,
                    ended=each.time,
                )
            elif each.sender == "server" and "method" not in message.body and (call := asked.pop(key, None)):
                call.ending = ending_of(message, is_call=True)
                yield call
    yield from asked.values()


def _result(logged: LoggedCall) -> Any:
    ending = logged.ending
    if ending is None:
        return None
    result = {key: value for key, value in (ending.result or {}).items() if key != "_meta"}
    return result or ({"error": ending.text} if ending.text else None)
