"""What the recordings are known to lack. Every view says so."""

import time
from typing import NamedTuple

from mcpsight.query.browsing.events import last_heartbeats
from mcpsight.query.recordings import Recordings
from mcpsight.query.report import GapGroup, gaps
from mcpsight.rules.recorders import SILENT_AFTER, silent_for


class BlindSpots(NamedTuple):
    gaps: list[GapGroup]
    skipped_lines: int
    silent: dict[str, float]
    """By server, the last heartbeat of a recorder that went silent without saying that it had stopped."""


def blind_spots(recordings: Recordings) -> BlindSpots:
    end = min(time.time(), recordings.selection.span[1])
    silences = {server: silent_for(beats, end) or 0 for server, beats in last_heartbeats(recordings).items()}
    silent = {server: end - seconds for server, seconds in silences.items() if seconds > SILENT_AFTER}
    return BlindSpots(gaps(recordings), recordings.skipped_lines(), silent)
