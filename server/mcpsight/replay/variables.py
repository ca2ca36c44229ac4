"""Saves a case with a variable in place of each value that nobody agreed to write, and fills the variables in."""

import os
import re
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from mcpsight.privacy.secrets import members, secrets_in
from mcpsight.replay.cases import Case, CaseCall, ReplayError, sendable_json

# Only our own variables, so that a case from a stranger cannot send the server anything else of the environment.
_PREFIX = "MCPSIGHT_SECRET_"
_PLACEHOLDER = re.compile(rf"\$\{{({_PREFIX}\w+)(:json)?\}}")
_SHORTEST_ECHO = 6

Agrees = Callable[[str, str, str], bool]
"""Takes a tool, an argument's name and its value as it would be written. True lets it be written."""


class _Variables:
    def __init__(self) -> None:
        self.by_value: dict[str, str] = {}
        self._names: set[str] = set()

    def placeholder(self, name: str, value: Any) -> str:
        """What is not text is given as JSON, so that the server gets the type that it first got."""
        text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
        if text not in self.by_value:
            stem = _PREFIX + (re.sub(r"[^A-Z0-9]+", "_", name.upper()).strip("_")[:40] or "VALUE")
            numbered = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
            self.by_value[text] = next(each for each in numbered if each not in self._names)
            self._names.add(self.by_value[text])
        return f"${{{self.by_value[text]}{'' if isinstance(value, str) else ':json'}}}"


def save(case: Case, path: Path, agrees: Agrees) -> list[str]:
    """Returns the variables that the saved case needs."""
    if os.path.lexists(path):  # Before any question is asked.
        raise ReplayError(f"{path} exists already. Delete it, or name another file.")
    variables = _Variables()
    answers: dict[bytes, bool] = {}

    def to_write(tool: str, name: str, original: Any, proposed: Any) -> Any:
        if proposed in (None, "", [], {}) or (isinstance(proposed, str) and _PLACEHOLDER.fullmatch(proposed)):
            return proposed
        if (shown := msgspec.json.encode(proposed)) not in answers:
            answers[shown] = agrees(tool, name, shown.decode())
        return proposed if answers[shown] else variables.placeholder(name, original)

    calls = []
    for call, proposed in zip(case.calls, _without_known_secrets(case, variables), strict=True):
        pairs = zip(proposed.items(), call.arguments.values(), strict=True)
        arguments = {name: to_write(call.tool, name, original, value) for (name, value), original in pairs}
        calls.append(replace(call, arguments=arguments))
    content = msgspec.json.format(msgspec.json.encode(replace(case, calls=calls))) + b"\n"
    try:
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(content)
    except OSError as error:
        raise ReplayError(f"cannot write {path}: {error.strerror}. Name another file.") from None
    return _needed(calls)


def with_variables(case: Case) -> Case:
    if unset := [name for name in _needed(case.calls) if name not in os.environ]:
        raise ReplayError(f"the case has variables in place of values. Set {', '.join(unset)} in the environment.")
    return replace(case, calls=[replace(call, arguments=_each_text(call.arguments, _filled)) for call in case.calls])


def _needed(calls: list[CaseCall]) -> list[str]:
    written = msgspec.json.encode([call.arguments for call in calls]).decode()
    return list(dict.fromkeys(found[1] for found in _PLACEHOLDER.finditer(written)))


def _filled(text: str) -> Any:
    whole = _PLACEHOLDER.fullmatch(text)
    if not (whole and whole[2]):
        return _PLACEHOLDER.sub(lambda found: os.environ[found[1]], text)
    try:
        return sendable_json(os.environ[whole[1]])
    except (ValueError, RecursionError):
        raise ReplayError(f'{whole[1]} must hold JSON, such as 7, true or {{"id": 7}}. Correct it.') from None


def _without_known_secrets(case: Case, variables: _Variables) -> list[dict[str, Any]]:
    """Each call's arguments. What is plainly a secret is never offered for writing."""
    hidden = [_without_secrets(call.arguments, "", False, variables) for call in case.calls]
    # A secret of one argument may also stand inside another.
    echoes = sorted((secret for secret in variables.by_value if len(secret) >= _SHORTEST_ECHO), key=len, reverse=True)
    if not echoes:
        return hidden
    echo = re.compile("|".join([_PLACEHOLDER.pattern, *map(re.escape, echoes)]))

    def without_echoes(text: str) -> str:
        return echo.sub(lambda found: found[0] if found[1] else variables.placeholder("", found[0]), text)

    return [_each_text(arguments, without_echoes) for arguments in hidden]


def _without_secrets(value: Any, name: str, is_secret: bool, variables: _Variables) -> Any:
    if isinstance(value, dict | list):
        kept = {
            key: _without_secrets(member, key if isinstance(key, str) else name, is_secret or marked, variables)
            for key, member, marked in members(value)
        }
        if isinstance(value, list):
            return list(kept.values())
        return {_without_secrets(key, "key", False, variables): member for key, member in kept.items()}
    if value is None or isinstance(value, bool) or value == "" or _PLACEHOLDER.fullmatch(str(value)):
        return value
    if is_secret or (isinstance(value, str) and secrets_in(_PLACEHOLDER.sub("", value))):
        return variables.placeholder(name, value)
    return value


def _each_text(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {
            str(change(key)) if _PLACEHOLDER.fullmatch(key) else key: _each_text(member, change)
            for key, member in value.items()
        }
    if isinstance(value, list):
        return [_each_text(member, change) for member in value]
    return change(value) if isinstance(value, str) else value
