"""When each server was last recorded."""

from datetime import datetime
from pathlib import Path

from mcpsight.log.files import recordings_so_far
from mcpsight.query.database import Database
from mcpsight.query.selection import Selection


def last_seen(logs: Path) -> dict[str, datetime]:
    """Raises `ReadError` if the recordings cannot be read."""
    with Database(recordings_so_far(logs), Selection()) as database:
        rows = database.rows("SELECT server, stamp(max(time)) AS last FROM events GROUP BY server")
    return {row["server"]: datetime.fromisoformat(row["last"]) for row in rows}
