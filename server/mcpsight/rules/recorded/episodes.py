"""When alerts began and ended. The evaluator plays again the stretches in which a tool failed or was slow."""

import time
from typing import NamedTuple

from mcpsight.model.calls import Call
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import TOOL, summed
from mcpsight.rules import describing
from mcpsight.rules.alert import Downtime, Episode
from mcpsight.rules.baseline import PERIOD, REACH
from mcpsight.rules.evaluator import Evaluator, Memory, State
from mcpsight.rules.figures import NOTICEABLE_MS
from mcpsight.rules.recorded import reading
from mcpsight.rules.recorded.reading import LABEL, SUBJECT, TOOK, TRACKED, Subject, between
from mcpsight.rules.recorded.uptime import outages
from mcpsight.rules.tracks import ToolMemory
from mcpsight.rules.window import ServerMemory
from mcpsight.settings import Settings

_MOST_CALLS, _MOST_STRETCHES = 50_000, 40
_FEWEST_BAD = 2
_MARGIN = 2
"""Windows that are played before and after a stretch."""


class _Stretch(NamedTuple):
    subject: Subject
    start: float
    end: float


def episodes(recordings: Recordings, settings: Settings, now: float | None = None) -> list[Episode]:
    """Outages, and the alerts about single tools, oldest first. Of very many, those with the most bad calls."""
    since, until = recordings.selection.span
    until = min(until, time.time() if now is None else now)
    down = outages(recordings, settings, until)
    found = [Episode(describing.of_past_outages([each], until)[0], each.since, each.until) for each in down]
    if stretches := _stretches(recordings, settings, until):
        first, last = min(each.start for each in stretches), max(each.end for each in stretches)
        learned, subjects = Evaluator(settings, State(first, int(first))), {each.subject for each in stretches}
        past = between(recordings, first - REACH, last)
        reading.load_baselines(learned, past, subjects, subjects)
        calls = reading.calls_in(between(recordings, first, last), _calls_within(stretches))
        for stretch in stretches:
            own = [
                call
                for call in calls
                if stretch.start <= call.time < stretch.end and (call.server, call.label) == stretch.subject[:2]
            ]
            found += [each for each in _played(stretch, own, learned, settings, until) if not _is_during(each, down)]
    return sorted((each for each in found if (each.ended or until) > since), key=lambda each: each.began)


def _stretches(recordings: Recordings, settings: Settings, until: float) -> list[_Stretch]:
    """Wherever the lowest of the limits comes near to being passed."""
    window = settings.alert_window
    limits = [settings.defaults, *(settings.for_tool(*scope) for scope in settings.overrides)]
    rate, fewest = min(each.alert_error_rate for each in limits), min(each.alert_min_calls for each in limits)
    slow_ms = min(NOTICEABLE_MS, *(each.alert_p95 * 1000 for each in limits))
    # Each call counts in two overlapping slots, so that any window lies within one of them.
    slots = summed(f"""
        SELECT {TOOL}, method, floor(time / {window})::BIGINT - back AS slot, count(*) AS calls,
            count(*) FILTER (is_error) AS failed, count(*) FILTER (is_error AND blame = 'server') AS by_server,
            count(*) FILTER ({TOOK} > {slow_ms}) AS slow
        FROM {TRACKED}, (VALUES (0), (1)) AS shifts(back) GROUP BY ALL
        HAVING calls >= {fewest} AND (
            (by_server >= {min(_FEWEST_BAD, fewest)} AND by_server > {rate / 2} * calls)
            OR failed > calls / 4 OR slow > calls / 40
        )
    """)
    rows = recordings.tuples(f"""
        SELECT server, label, is_method, min(slot), max(slot), sum(calls) / 2 AS played FROM (
            SELECT *, sum(is_first::INT) OVER (PARTITION BY server, label, is_method ORDER BY slot) AS number FROM (
                SELECT *, (slot - lag(slot) OVER (PARTITION BY server, label, is_method ORDER BY slot)
                    > {2 * _MARGIN + 2}) IS NOT false AS is_first
                FROM (SELECT {SUBJECT}, slot, calls, failed + slow AS bad FROM {slots})
            )
        ) GROUP BY server, label, is_method, number
        ORDER BY max(bad * bad / calls) DESC, min(slot) DESC LIMIT {_MOST_STRETCHES}
    """)
    stretches, room = [], _MOST_CALLS
    for server, label, is_method, first, last, calls in rows:
        if calls <= room:
            room -= calls
            end = min((last + 2 + _MARGIN) * window, until)
            stretches.append(_Stretch((server, label, is_method), (first - _MARGIN) * window // PERIOD * PERIOD, end))
    return stretches


def _calls_within(stretches: list[_Stretch]) -> str:
    tests = (
        f"(server = {sql.text(server)} AND {LABEL} = {sql.text(label)} AND {sql.between(start, end)})"
        for (server, label, _), start, end in stretches
    )
    return f"(FROM {TRACKED} WHERE {' OR '.join(tests)})"


def _played(
    stretch: _Stretch, calls: list[Call], learned: Evaluator, settings: Settings, until: float
) -> list[Episode]:
    (server, label, is_method), start, end = stretch
    periods = learned.window(server).track(label, is_method).memory.periods
    known = {label: ToolMemory({number: each for number, each in periods.items() if number < start // PERIOD})}
    memory = Memory(servers={server: ServerMemory(methods=known) if is_method else ServerMemory(known)})
    evaluator = Evaluator(settings, State(start, int(start)), memory)
    for call in calls:
        evaluator.add_event(call.time, call, end)
    evaluator.advance(end)
    found: list[Episode] = []
    began: dict[str, Episode] = {}
    for at, alert, ending, _ in evaluator.changes():
        if ending is not None:
            began.pop(alert.key).ended = at
        else:
            began[alert.key] = Episode(alert, at)
            found.append(began[alert.key])
    if end < until:  # Its calls stopped, so nothing showed a recovery.
        for each in began.values():
            each.ended = end
    return [each for each in found if each.alert.tool_name == label]


def _is_during(episode: Episode, down: list[Downtime]) -> bool:
    return any(
        each.server == episode.alert.server and each.since <= episode.began <= (each.until or episode.began)
        for each in down
    )
