"""Decodes frames into JSON-RPC messages, accepting whatever a lenient peer would."""

import json
from itertools import islice
from typing import Any

import msgspec

from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.skimmer import Skimmer

Json = dict[str, Any]

_decode = msgspec.json.Decoder().decode
_encode_sorted = msgspec.json.Encoder(order="sorted").encode


class Message(msgspec.Struct, gc=False):
    body: Json
    size: int
    whole: bool
    flaw: str | None = None
    """Why a strict peer cannot read it, though a lenient one can."""


def decode(frame: Frame) -> list[Message]:
    """The frame's message, or those of its batch. Empty if it is anything else."""
    flaw = None
    try:
        try:
            value = _decode(frame.data)
        except ValueError:
            value, flaw = parse_leniently(frame.data), _flaw_in(frame.data) if frame.whole else None
    except RecursionError:
        return decode(Frame(Skimmer().feed(frame.data).outline(), frame.size, whole=False))
    except ValueError:
        return []
    if not isinstance(value, list):
        return [Message(value, frame.size, frame.whole, flaw)] if _is_message(value) else []
    return [Message(body, len(canonical(body)), frame.whole) for body in value if _is_message(body)]


def parse_leniently(data: bytes) -> Any:
    try:
        return _decode(data)
    except ValueError:
        # Bad UTF-8, lone surrogates, NaN and endless digits all pass in some SDK, so they pass here.
        value = json.loads(data.decode("utf-8-sig", "replace"), strict=False, parse_int=_integer)
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def parsed_or_text(text: str) -> Any:
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        return text


def _flaw_in(data: bytes) -> str | None:
    try:
        value = json.loads(data.decode("utf-8-sig"), parse_int=_integer, parse_constant=int)
        json.dumps(value, ensure_ascii=False).encode()
    except UnicodeError:
        return "The reply is not valid UTF-8"
    except ValueError:
        return "The reply is not valid JSON: it holds NaN, Infinity or an unescaped control character"
    return None


def _integer(digits: str) -> int | float:
    return int(digits) if len(digits) < 1000 else float(digits)


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    if isinstance(value.get("method"), str):
        return "jsonrpc" in value or "id" in value
    return ("result" in value or "error" in value) and ("jsonrpc" in value or "id" in value)


def canonical(value: Any) -> bytes:
    """The same bytes for the same value, in any key order. Empty if it nests too deeply to tell."""
    try:
        return _encode_sorted(value)
    except RecursionError:
        return b""


def object_at(value: Any, key: str | None = None, inner_key: str | None = None) -> Json:
    """The object under these keys, or an empty one where a peer sent something else."""
    if key is not None:
        value = value.get(key) if type(value) is dict else None
        if inner_key is not None:
            value = value.get(inner_key) if type(value) is dict else None
    return value if type(value) is dict else {}


def outline_of(value: Any, depth: int = 2) -> Any:
    """A few kilobytes of a large value: its first members, with their types and the start of each string."""
    if isinstance(value, dict):
        members = islice(value.items(), 32 if depth else 0)
        return {key[:128]: outline_of(member, depth - 1) for key, member in members}
    return [] if isinstance(value, list) else value[:256] if isinstance(value, str) else value


def json_type(value: Any) -> str:
    return _JSON_TYPES[type(value)]


_JSON_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
