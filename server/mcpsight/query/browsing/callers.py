"""Whose name a searched word is, and who got an error most."""

from mcpsight.query import sql
from mcpsight.query.breakdown import CALLER_FIELDS
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.query.tables import summed

_NAMES = summed("""
    WITH callers AS (SELECT DISTINCT "user", tenant, client, tags FROM {begun})
    SELECT DISTINCT 'user' AS field, "user" AS name FROM callers
    UNION ALL SELECT DISTINCT 'tenant', tenant FROM callers UNION ALL SELECT DISTINCT 'client', client FROM callers
    UNION ALL SELECT DISTINCT 'tag', key || '=' || (tags->>('/' || key))
    FROM (SELECT tags, unnest(json_keys(tags)) AS key FROM (SELECT DISTINCT tags FROM callers))
""")


def filter_for(recordings: Recordings, text: str) -> tuple[str, str] | None:
    """The filter and its value, if `text` is a user, a tenant, a client, a tag or a tag's value, in any letter case."""
    everything, wanted = recordings.narrowed(Selection()), f"lower({sql.text(text)})"
    is_tags_value = f"field = 'tag' AND ends_with(lower(name), '=' || {wanted})"
    found = everything.tuples(
        f"SELECT DISTINCT field, name FROM {_NAMES} WHERE lower(name) = {wanted} OR {is_tags_value}"
    )
    if found:
        return min(found, key=lambda match: (match[1] != text, (*CALLER_FIELDS, "tag").index(match[0]), match[1]))
    # A verified user is recorded as a hash, which the filter matches by itself.
    is_user = recordings.narrowed(Selection(user=text)).tuples("SELECT 1 FROM {begun} LIMIT 1")
    return ("user", text) if is_user else None


def most_hit(recordings: Recordings, failures: str, field: str, most: int) -> list[tuple[str, int]]:
    """Names with their counts. `failures` is a table, in SQL, and `field` one of CALLER_FIELDS."""
    return recordings.tuples(f"""
        SELECT "{field}" AS name, count(*) AS count FROM {failures} WHERE name IS NOT NULL
        GROUP BY name ORDER BY count DESC, name LIMIT {most}
    """)
