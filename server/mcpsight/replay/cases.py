"""A case: the calls to send, and how each should end. People edit its file, and commit it."""

import json
from pathlib import Path
from typing import Any, get_args

import msgspec

from mcpsight.events import Cause, Outcome

MAX_CASE_BYTES = 64 * 2**20
ANY_FAILURE = "error"
_EXPECTATIONS = (*get_args(Outcome), *get_args(Cause), ANY_FAILURE)


class ReplayError(Exception):
    """Nothing was sent. The message says why, and what to do."""


class CaseCall(msgspec.Struct, forbid_unknown_fields=True):
    tool: str
    arguments: dict[str, Any] = {}
    expect: str = "ok"
    was: str | None = None
    """How it ended when it was recorded."""
    contains: str | list[str] | dict[str, Any] | msgspec.UnsetType = msgspec.UNSET
    """Text that the result must hold, or fields that its JSON must have."""


class Case(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    server: str | None = None
    calls: list[CaseCall]


def load(path: Path) -> Case:
    try:
        if path.stat().st_size > MAX_CASE_BYTES:
            raise ReplayError(f"{path} is over the limit of {MAX_CASE_BYTES >> 20} MiB. Check that it is a saved case.")
        case = msgspec.convert(sendable_json(path.read_bytes()), Case)
    except OSError as error:
        raise ReplayError(f"cannot read {path}: {error.strerror}.") from None
    except msgspec.ValidationError as error:
        raise ReplayError(f"{path} is not a case: {error}. Compare it with one that --save writes.") from None
    except UnicodeError:
        raise ReplayError(f"{path} is not UTF-8. Save it again as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        raise ReplayError(f"{path} is not valid JSON: {error}. It takes no comments or trailing commas.") from None
    if not case.calls:
        raise ReplayError(f"{path} has no calls, so it would prove nothing. Add one.")
    for number, call in enumerate(case.calls, 1):
        call.expect = call.expect.strip().lower()
        if call.expect not in _EXPECTATIONS:
            raise ReplayError(f"{path}: call {number} must expect one of: {', '.join(_EXPECTATIONS)}.")
        if call.contains in ("", [], {}) or (isinstance(call.contains, list) and "" in call.contains):
            raise ReplayError(f"{path}: call {number} has an empty `contains`, which any result passes. Fill it in.")
    return case


def sendable_json(text: str | bytes) -> Any:
    """Raises ValueError for what could not be sent as it stands: a repeated key, NaN or half a surrogate pair."""
    value = json.loads(text, object_pairs_hook=_without_repeats)
    json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    return value


def _without_repeats(members: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in members:
        if key in found:
            raise ValueError(f'"{key[:40]}" is given twice in one object')
        found[key] = value
    return found
