"""When each server was last recorded."""

from datetime import UTC, datetime
from pathlib import Path

from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection

_LATEST = datetime.max.replace(microsecond=0, tzinfo=UTC).timestamp()


def last_seen(logs: Path) -> dict[str, datetime]:
    """Raises `ReadError` if the recordings cannot be read."""
    with Recordings([], Selection(), home=logs.parent) as recordings:
        rows = recordings.tuples(f"""
            SELECT server, max(time)
            FROM (
                SELECT server, last AS time FROM {{tallies}}
                UNION ALL SELECT server, time FROM {{unpaired}} UNION ALL SELECT server, time FROM {{events}}
            )
            WHERE time BETWEEN 0 AND {_LATEST} GROUP BY server
        """)
    return {server: datetime.fromtimestamp(last, UTC) for server, last in rows}
