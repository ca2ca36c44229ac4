"""The two sets of calls to compare."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from mcpsight.log.files import ReadError
from mcpsight.query import sql
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection

# Older recordings have the version only on their session's events.
_BY_VERSION = """(
    SELECT calls.*, coalesce(calls.server_version, told.version) AS release FROM {calls} AS calls LEFT JOIN (
        SELECT session_id, max(line->>'server_version') AS version FROM {every_event}
        WHERE event = 'session' GROUP BY ALL
    ) AS told USING (session_id)
)"""
# A long-lived server records its list once, for all the sessions that follow.
_BY_TOOL_LIST = """(
    WITH lists AS (
        SELECT server, session_id, time, line->>'list_hash' AS hash FROM {every_event} WHERE event = 'tools'
    )
    SELECT calls.*, coalesce(own.hash, latest.hash) AS release FROM (FROM {calls} WHERE server IN SERVERS) AS calls
    ASOF LEFT JOIN lists AS own ON calls.session_id = own.session_id AND calls.time >= own.time
    ASOF LEFT JOIN lists AS latest ON calls.server = latest.server AND calls.time >= latest.time
)"""


class Side(NamedTuple):
    recordings: Recordings
    calls: str = "{calls}"
    """A table, in SQL."""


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
        since, until, *_ = Selection.parse(first, last, None, None)
    except ValueError:
        raise ReadError(
            f"{text} is no period. Write FROM..TO, where each is an age (7d), a time (2026-03-01T09:00) or left out."
        ) from None
    whole = recordings.selection
    return Side(recordings.narrowed(whole._replace(since=since or whole.since, until=until or whole.until)))


def _named(period: str) -> str:
    first, _, last = period.partition("..")
    return f"{first} to {last}" if first and last else f"since {first}" if first else f"until {last or 'now'}"


def versions_of(recordings: Recordings) -> dict[str, list[str]]:
    """By server, in the order of their first calls."""
    return _releases(recordings, _BY_VERSION)


def _last_releases(recordings: Recordings) -> list[Pair]:
    """Each server's last two versions or, where its version stays the same, its last two tool lists."""
    versions = versions_of(recordings)
    pairs = [_pair(recordings, _BY_VERSION, versions, "version {}")]
    lists = recordings.tuples("""
        SELECT server FROM {every_event} WHERE event = 'tools'
        GROUP BY ALL HAVING count(DISTINCT line->>'list_hash') > 1
    """)
    if unversioned := [server for (server,) in lists if len(versions.get(server, ())) < 2]:
        calls = _BY_TOOL_LIST.replace("SERVERS", sql.texts(unversioned))
        pairs.append(_pair(recordings, calls, _releases(recordings, calls), "tool list {:.8}"))
    return [pair for pair in pairs if pair.names]


def _two_versions(recordings: Recordings, before: str, after: str) -> Pair:
    versions = versions_of(recordings)
    both = {server: [before, after] for server, known in versions.items() if {before, after} <= set(known)}
    if not both:
        known = "; ".join(f"{server}: {', '.join(some[-5:])}" for server, some in list(versions.items())[:5])
        raise ReadError(
            f"no server has calls under both versions {before} and {after}, and they are no two files, folders or "
            + (f"periods. The latest versions are {known}." if known else "periods. No version was recorded.")
        )
    return _pair(recordings, _BY_VERSION, both, "version {}")


def _releases(recordings: Recordings, calls: str) -> dict[str, list[str]]:
    found = defaultdict(list)
    query = f"SELECT server, release FROM {calls} WHERE release IS NOT NULL GROUP BY ALL ORDER BY min(time), release"
    for server, release in recordings.tuples(query):
        found[server].append(release)
    return dict(found)


def _pair(recordings: Recordings, calls: str, releases: dict[str, list[str]], name: str) -> Pair:
    last = {server: (some[-2], some[-1]) for server, some in releases.items() if some[1:]}

    def side(place: int) -> Side:
        tests = [f"(server = {sql.text(server)} AND release = {sql.text(two[place])})" for server, two in last.items()]
        return Side(recordings, f"(FROM {calls} WHERE {' OR '.join(tests) or 'false'})")

    return Pair(side(0), side(1), {server: (name.format(old), name.format(new)) for server, (old, new) in last.items()})
