"""The two sets of calls to compare."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mcpsight.log.files import ReadError
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.query.tables import TOOL, summed

# Older recordings have the version only on their session's events.
_BY_VERSION = """(
    SELECT calls.*, coalesce(calls.server_version, told.version) AS release FROM {calls} AS calls LEFT JOIN (
        SELECT session_id, max(server_version) AS version FROM {earlier_events}
        WHERE event = 'session' AND server_version IS NOT NULL GROUP BY ALL
    ) AS told USING (session_id)
)"""
# A long-lived server records its list once, for all the sessions that follow.
_BY_TOOL_LIST = """(
    WITH lists AS (
        SELECT server, session_id, time, list_hash AS hash FROM {earlier_events} WHERE event = 'tools'
    )
    SELECT calls.*, coalesce(own.hash, latest.hash) AS release FROM (FROM {calls} WHERE server IN SERVERS) AS calls
    ASOF LEFT JOIN lists AS own ON calls.session_id = own.session_id AND calls.time >= own.time
    ASOF LEFT JOIN lists AS latest ON calls.server = latest.server AND calls.time >= latest.time
)"""


_Releases = dict[str, dict[str, tuple[float, float]]]
"""By server and release, the times of the first and the last call. They are in the order of their first calls."""


class Side(NamedTuple):
    recordings: Recordings
    calls: str = "(SELECT *, '' AS release FROM {calls})"
    """A table, in SQL, of calls and the release of each."""
    releases: str = "true"
    """Which of those it has."""
    during: tuple[float, float] = -math.inf, math.inf

    def sums(self, columns: str, condition: str = "true") -> str:
        """A table of those aggregates over its calls, in several rows for each tool."""
        query = f"SELECT {TOOL}, release, {columns} FROM {self.calls} WHERE {condition} GROUP BY ALL"
        return f"(FROM {summed(query, self.during)} WHERE {self.releases})"


class Pair(NamedTuple):
    before: Side
    after: Side
    names: dict[str | None, tuple[str, str]]
    """What to call the two sides, by server. None stands for every server."""


def pairs_in(recordings: Recordings, sides: Sequence[str] = ()) -> list[Pair]:
    """`sides` are two versions, or two periods such as 7d..1d. With none, each server's last two releases."""
    if not sides:
        return _last_releases(recordings)
    before, after = sides
    if ".." in before and ".." in after:
        return [Pair(_period(recordings, before), _period(recordings, after), {None: (_named(before), _named(after))})]
    return [_two_versions(recordings, before, after)]


def _period(recordings: Recordings, text: str) -> Side:
    first, _, last = text.partition("..")
    try:
        since, until, *_ = Selection.parse(first, last)
    except ValueError:
        raise ReadError(
            f"{text} is no period. Write FROM..TO, where each is an age (7d), a time (2026-03-01T09:00) or left out."
        ) from None
    whole = recordings.selection
    return Side(recordings.narrowed(whole._replace(since=since or whole.since, until=until or whole.until)))


def _named(period: str) -> str:
    first, _, last = period.partition("..")
    return f"{first} to {last}" if first and last else f"since {first}" if first else f"until {last or 'now'}"


def _last_releases(recordings: Recordings) -> list[Pair]:
    """Each server's last two versions or, where its version stays the same, its last two tool lists."""
    versions = _releases(recordings, _BY_VERSION)
    pairs = [_pair(recordings, _BY_VERSION, versions, "version {}")]
    lists = recordings.tuples("""
        SELECT server FROM {every_event} WHERE event = 'tools'
        GROUP BY ALL HAVING count(DISTINCT list_hash) > 1
    """)
    if unversioned := sorted(server for (server,) in lists if len(versions.get(server, ())) < 2):
        calls = _BY_TOOL_LIST.replace("SERVERS", sql.texts(unversioned))
        pairs.append(_pair(recordings, calls, _releases(recordings, calls), "tool list {:.8}"))
    return [pair for pair in pairs if pair.names]


def _two_versions(recordings: Recordings, before: str, after: str) -> Pair:
    versions = _releases(recordings, _BY_VERSION)
    both = {
        server: {before: known[before], after: known[after]}
        for server, known in versions.items()
        if before in known and after in known
    }
    if not both:
        known = "; ".join(f"{server}: {', '.join(list(some)[-5:])}" for server, some in list(versions.items())[:5])
        raise ReadError(
            f"no server has calls under both versions {before} and {after}, and they are no two files, folders or "
            + (f"periods. The latest versions are {known}." if known else "periods. No version was recorded.")
        )
    if before == after:
        raise ReadError(f"both sides are version {before}. Give two that differ.")
    return _pair(recordings, _BY_VERSION, both, "version {}")


def _releases(recordings: Recordings, calls: str) -> _Releases:
    found: _Releases = defaultdict(dict)
    for server, release, first, last in recordings.tuples(f"""
        SELECT server, release, min(first) AS since, max(last)
        FROM {Side(recordings, calls).sums("min(time) AS first, max(time) AS last")}
        WHERE release IS NOT NULL GROUP BY ALL ORDER BY since, release
    """):
        found[server][release] = first, last
    return dict(found)


def _pair(recordings: Recordings, calls: str, releases: _Releases, name: str) -> Pair:
    last = {server: list(some)[-2:] for server, some in releases.items() if len(some) > 1}

    def side(place: int) -> Side:
        tests = [f"(server = {sql.text(server)} AND release = {sql.text(two[place])})" for server, two in last.items()]
        times = [time for server, two in last.items() for time in releases[server][two[place]]]
        return Side(recordings, calls, " OR ".join(tests) or "false", (min(times, default=0), max(times, default=0)))

    return Pair(side(0), side(1), {server: (name.format(old), name.format(new)) for server, (old, new) in last.items()})
