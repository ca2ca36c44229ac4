"""What the recordings are known to lack."""

import time
from typing import NamedTuple

from mcpsight.events import HeartbeatEvent
from mcpsight.log.lines import read_lines
from mcpsight.query.recordings import Recordings
from mcpsight.query.report import GapGroup, gaps

_MISSED_BEATS = 4


class BlindSpots(NamedTuple):
    gaps: list[GapGroup]
    skipped_lines: int
    silent: dict[str, float]
    """By server, the last heartbeat of a recorder that went silent without saying that it had stopped."""


def blind_spots(recordings: Recordings) -> BlindSpots:
    every_tool = recordings.narrowed(recordings.selection._replace(tool=None))
    last_beats = every_tool.tuples("SELECT arg_max(line, time) FROM {events} WHERE event = 'heartbeat' GROUP BY server")
    end = min(time.time(), recordings.selection.span[1])
    silent = {
        beat.server: at
        for at, beat in read_lines([line.encode() for (line,) in last_beats])
        if isinstance(beat, HeartbeatEvent) and beat.phase == "alive" and end - at > _MISSED_BEATS * beat.interval_s
    }
    return BlindSpots(gaps(recordings), recordings.skipped_lines(), silent)
