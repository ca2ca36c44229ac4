"""Finds a recorded call's real arguments and result in the client's transcript. Nothing here is stored."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from mcpsight.events import CallEvent
from mcpsight.importers.feed import Feed
from mcpsight.importers.formats import format_of, logs_in
from mcpsight.importers.happenings import LONGEST_CALL, Happening, LoggedCall, LoggedMessage, NeverSent, comparable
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


class _Candidate(NamedTuple):
    """A logged call that may be a recorded one. The fields are in the order in which they decide between two."""

    distance: float
    number: int
    """Of the logged call, in the order of reading."""
    started: float
    place: int
    """Of the recorded call, among those asked for."""
    logged: LoggedCall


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
    if all(call.result is not None and not call.truncated for call in calls):
        return 0
    missing = 0
    for call, values in zip(calls, values_of(calls, settings, also_in), strict=True):
        if values and (call.result is None or call.truncated):
            call.arguments, call.result = values.arguments, values.result or call.result
        elif call.arguments is None and call.result is None:
            missing += 1
    return missing


def values_of(calls: Sequence[Call], settings: Settings, also_in: Sequence[Path] = ()) -> list[Values | None]:
    """One answer for each call, in order.

    A call with no client id is known by its tool, its arguments and its time. Pass its repeats too: where a
    transcript's times cannot tell them apart, their order does.
    """
    if not calls:
        return []
    earliest, latest = min(call.started for call in calls) - SLACK, max(call.started for call in calls) + SLACK
    wanted: dict[tuple[str, str | None], list[int]] = {}
    for place, call in enumerate(calls):
        wanted.setdefault((comparable(call.tool_name), call.client_call_id or call.args_hash), []).append(place)
    feed = Feed("values", settings, hash_key(settings.home, settings.hash_key))
    candidates: list[_Candidate] = []
    matches: dict[int, _Candidate] = {}
    numbers = count()
    for path in _transcripts(settings.home, also_in, earliest):
        for number, logged in zip(numbers, _calls_between(path, earliest, latest), strict=False):
            start = next((event for event in feed.events_of(logged) if isinstance(event, CallEvent)), None)
            for key in {start.client_call_id, start.args_hash} if start else ():
                for place in wanted.get((comparable(start and start.tool_name), key), ()):
                    if (distance := _distance(calls[place], logged)) <= SLACK:
                        candidates.append(_Candidate(distance, number, calls[place].started, place, logged))
        matches = _nearest(candidates)
        if len(matches) == len(calls) and not any(each.distance for each in matches.values()):
            break
    return [_values(matches[place].logged) if place in matches else None for place in range(len(calls))]


def _distance(call: Call, logged: LoggedCall) -> float:
    """The seconds by which the recorded call began outside the logged one."""
    if isinstance(logged.ending, NeverSent) and not call.source:
        return math.inf  # A tap saw this call, so it did reach a server.
    return max(0, logged.earliest - call.started, call.started - logged.ended)


def _nearest(candidates: Iterable[_Candidate]) -> dict[int, _Candidate]:
    """By the place of the recorded call. A logged call stands for one recorded call at most."""
    matches: dict[int, _Candidate] = {}
    taken: set[int] = set()
    for each in sorted(candidates, key=lambda each: each[:-1]):
        if each.place not in matches and each.number not in taken:
            matches[each.place] = each
            taken.add(each.number)
    return matches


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
                call.ending, call.ended = ending_of(message, is_call=True), each.time
                yield call
    yield from asked.values()


def _values(logged: LoggedCall) -> Values:
    return Values(logged.tool, logged.arguments, _result(logged))


def _result(logged: LoggedCall) -> Any:
    """In the form of an MCP result or error, and in the transcript's words. An `ending` may hold ours instead."""
    ending, words = logged.ending, logged.logged_result
    if ending is None:
        return None
    result = ending.result
    if words and (ending.outcome != "ok" or not result):
        is_error = ending.outcome != "ok"
        if isinstance(words, str) and is_error and not result:
            return {"error": words}
        content = [{"type": "text", "text": words}] if isinstance(words, str) else words
        result = words if isinstance(words, dict) else {"content": content, "isError": is_error}
    result = {key: value for key, value in (result or {}).items() if key != "_meta"}
    return result or ({"error": ending.text} if ending.text else None)
