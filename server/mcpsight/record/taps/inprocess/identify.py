"""Finds out who sent a request: from a verified token, from headers, and from the server's own `identify`."""

import asyncio
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from mcpsight.record.protocol.calls import Caller
from mcpsight.record.stderr import warn
from mcpsight.record.taps.callers import caller_from_headers
from mcpsight.record.taps.inprocess.frames import valid
from mcpsight.settings import Settings


class Headers(Mapping[str, str]):
    """A request's headers, by a name in any letter case. Starlette's raises and catches for each that is absent."""

    def __init__(self, scope: Mapping[str, Any] | None = None) -> None:
        self.raw: dict[bytes, bytes] = dict(scope["headers"]) if scope else {}

    def get(self, name: str, default: Any = None) -> Any:
        value = self.raw.get(name.lower().encode())
        return default if value is None else value.decode(errors="replace")

    def __getitem__(self, name: str) -> str:
        return self.raw[name.lower().encode()].decode(errors="replace")

    def __iter__(self) -> Iterator[str]:
        return (name.decode(errors="replace") for name in self.raw)

    def __len__(self) -> int:
        return len(self.raw)


class CallerInfo(NamedTuple):
    """What `identify` is given."""

    headers: Mapping[str, str]
    """By a name in any letter case. Empty on stdio."""
    claims: Mapping[str, Any]
    """Those of the token that the SDK has verified. Empty if there is none."""


Identify = Callable[[CallerInfo], Mapping[str, object] | None]


def caller_of(
    settings: Settings, identify: Identify | None, scope: Mapping[str, Any] | None, headers: Headers
) -> Caller | None:
    caller = caller_from_headers(settings, headers) if scope else None
    claims = _claims_of(scope["user"]) if scope and "user" in scope else {}
    if subject := _text(claims.get("sub")):
        caller = msgspec.structs.replace(caller or Caller(), subject=subject)
    if identify and not (caller and caller.is_probe) and (given := _ask(identify, CallerInfo(headers, claims))):
        known = caller or Caller()
        user, tenant = given.pop("user", known.user), given.pop("tenant", known.tenant)
        caller = Caller(user, tenant, given or None, known.subject)
    return caller


def _claims_of(user: object) -> dict[str, Any]:
    token = getattr(user, "access_token", None)
    known = {"sub": getattr(token, "subject", None), "client_id": getattr(token, "client_id", None)}
    return {name: value for name, value in known.items() if value} | dict(getattr(token, "claims", None) or {})


def _ask(identify: Identify, caller: CallerInfo) -> dict[str, str]:
    try:
        answer = identify(caller)
        if inspect.iscoroutine(answer):
            answer.close()
        if answer is None or isinstance(answer, Mapping):
            given = dict(answer or {})
            if isinstance(tags := given.get("tags"), Mapping):
                given = {**tags, **given, "tags": None}
            return {valid(str(name)): text for name, value in given.items() if (text := _text(value))}
        problem = f"returned a {type(answer).__name__}, not a dict or None"
    except (Exception, asyncio.CancelledError) as error:  # No `await` runs here, so this is not the call's own.
        problem = f"raised {type(error).__name__}"  # Its text may hold a token.
    warn(f"identify {problem}. Calls are still answered and recorded, without its answer.", once_for="identify")
    return {}


def _text(value: object) -> str | None:
    return None if value is None else valid(str(value))
