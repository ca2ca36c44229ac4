"""What the index holds. A field that is added to `Call` becomes a column by itself."""

from typing import Any, Literal

import msgspec

from mcpsight.model.calls import Call

Table = Literal["usual", "unusual", "events"]
"""`usual` has the calls that began and ended in one part, with no error. `unusual` has the other calls, which most
questions are about, and the requests. `events` has every other event, whole."""

_SQL_TYPES: dict[object, str] = {str: "VARCHAR", float: "DOUBLE", int: "BIGINT", bool: "BOOLEAN"}
_SQL_TYPES |= {kind | None: name for kind, name in _SQL_TYPES.items() if isinstance(kind, type)}
_SQL_TYPES[list[str]] = "VARCHAR[]"
_FIELDS = msgspec.structs.fields(Call)

CALL_COLUMNS = {field.name: _SQL_TYPES.get(field.type, "JSON") for field in _FIELDS}
EVENT_KEYS = (
    "event",
    "server",
    "session_id",
    "tool_name",
    "tool_label",
    "chain_id",
    "span_id",
    "anomaly",
    "severity",
    "rule",
    "server_version",
    "list_hash",
    "user",
    "tenant",
    "client",
)
EVENT_COLUMNS = {"time": "DOUBLE", **dict.fromkeys(EVENT_KEYS, "VARCHAR"), "tags": "JSON", "line": "VARCHAR"}
COLUMNS: dict[Table, dict[str, str]] = {"usual": CALL_COLUMNS, "unusual": CALL_COLUMNS, "events": EVENT_COLUMNS}
DEFAULTS = {
    field.name: "[]" if field.default is msgspec.NODEFAULT else str(field.default)
    for field in _FIELDS
    if not field.required and field.default is not None
}
_HOLD_JSON = [name for name, kind in CALL_COLUMNS.items() if kind == "JSON"]


def call_from(row: tuple[Any, ...]) -> Call:
    call = Call(*row)
    for name in _HOLD_JSON:
        if (value := getattr(call, name)) is not None:
            setattr(call, name, msgspec.json.decode(value))
    return call


class Part(msgspec.Struct):
    """The index of one stretch of one file. No call or event is in it twice, but another part may repeat some."""

    name: str
    """Its files' names start with this. It is a whole path where the index's own folder could not be written."""
    start: int
    end: int
    """In uncompressed bytes."""
    checksum: int = 0
    ends_a_line: bool = True
    skipped_lines: int = 0
    first: float = 0
    last: float = 0
    """The times of its events."""
    sizes: dict[Table, int] = {}
    """The bytes of each table that has rows."""

    def file_name(self, table: Table) -> str:
        return f"{self.name}.{table}.parquet"
