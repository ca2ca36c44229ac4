"""A case: the calls to send, and how each should end. People edit and commit its file, so that has no secret."""

import json
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec

from mcpsight.events import Cause, Outcome
from mcpsight.privacy.secrets import members, secrets_in

MAX_CASE_BYTES = 64 * 2**20
ANY_FAILURE = "error"
_EXPECTATIONS = (*get_args(Outcome), *get_args(Cause), ANY_FAILURE)
# Only our own variables, so that a case from a stranger cannot send the server anything else of the environment.
_VARIABLE = "MCPSIGHT_SECRET_"
_PLACEHOLDER = re.compile(rf"\$\{{({_VARIABLE}\w+)\}}")


class ReplayError(Exception):
    """Nothing was sent. The message says why, and what to do."""


class CaseCall(msgspec.Struct, forbid_unknown_fields=True):
    tool: str
    arguments: dict[str, Any] = {}
    expect: str = "ok"
    was: str | None = None
    """How it ended when it was recorded."""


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


def save(case: Case, path: Path) -> list[str]:
    """Returns the variables that stand for its secrets."""
    variables: dict[str, str] = {}

    def placeholder(name: str, secret: str) -> str:
        stem = _VARIABLE + (re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_")[:40] or "VALUE")
        taken = set(variables.values())
        free = next(each for each in _numbered(stem) if each not in taken)
        return f"${{{variables.setdefault(secret, free)}}}"

    hidden = [_without_secrets(call.arguments, "", False, placeholder) for call in case.calls]
    # A secret of one argument may also stand inside another.
    echoes = sorted((secret for secret in variables if len(secret) >= 6), key=len, reverse=True)
    if echoes:
        echo = re.compile("|".join([_PLACEHOLDER.pattern, *map(re.escape, echoes)]))
        hidden = _each_text(hidden, lambda text: echo.sub(lambda m: m[0] if m[1] else placeholder("", m[0]), text))
    calls = [msgspec.structs.replace(call, arguments=each) for call, each in zip(case.calls, hidden, strict=True)]
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(msgspec.json.format(msgspec.json.encode(Case(server=case.server, calls=calls))) + b"\n")
    except FileExistsError:
        raise ReplayError(f"{path} exists already. Delete it, or name another file.") from None
    except OSError as error:
        raise ReplayError(f"cannot write {path}: {error.strerror}. Name another file.") from None
    return list(variables.values())


def with_secrets(case: Case) -> Case:
    def secret(placeholder: re.Match[str]) -> str:
        if placeholder[1] not in os.environ:
            raise ReplayError(f"the case leaves a secret out. Set {placeholder[1]} in the environment.")
        return os.environ[placeholder[1]]

    def filled(call: CaseCall) -> CaseCall:
        arguments = _each_text(call.arguments, lambda text: _PLACEHOLDER.sub(secret, text))
        return msgspec.structs.replace(call, arguments=arguments)

    return Case(server=case.server, calls=[filled(call) for call in case.calls])


def _numbered(stem: str) -> Iterator[str]:
    yield stem
    yield from (f"{stem}_{number}" for number in range(2, 10**9))


def _without_secrets(value: Any, name: str, is_secret: bool, placeholder: Callable[[str, str], str]) -> Any:
    if isinstance(value, dict | list):
        kept = {
            key: _without_secrets(member, key if isinstance(key, str) else name, is_secret or marked, placeholder)
            for key, member, marked in members(value)
        }
        if isinstance(value, list):
            return list(kept.values())
        return {_without_secrets(key, "key", False, placeholder): member for key, member in kept.items()}
    if value is None or isinstance(value, bool) or value == "" or _PLACEHOLDER.fullmatch(str(value)):
        return value
    if is_secret or (isinstance(value, str) and secrets_in(_PLACEHOLDER.sub("", value))):
        return placeholder(name, str(value))
    return value


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {
            change(key) if _PLACEHOLDER.fullmatch(key) else key: _each_text(member, change)
            for key, member in value.items()
        }
    if isinstance(value, list):
        return [_each_text(member, change) for member in value]
    return change(value) if isinstance(value, str) else value
