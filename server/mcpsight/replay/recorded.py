"""Makes a case of recorded calls, with exactly the arguments that were sent."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from mcpsight.hashing import digest
from mcpsight.importers.values import values_of
from mcpsight.log.home import hash_key
from mcpsight.model.calls import Call
from mcpsight.privacy import MASK
from mcpsight.record.protocol.failures.dispatch import is_dispatcher
from mcpsight.record.protocol.messages import canonical
from mcpsight.replay.cases import Case, CaseCall, ReplayError
from mcpsight.settings import Settings


def case_of(
    calls: Sequence[Call], given: Mapping[int | None, dict[str, Any]], settings: Settings, also_in: Sequence[Path] = ()
) -> Case:
    """`given` has, by step, arguments that the user typed. They replace recorded ones of the same name."""
    key = hash_key(settings.home, settings.hash_key)
    inexact = [call for call in calls if not _is_exact(call, key)]
    found = {id(call): values for call, values in zip(inexact, values_of(inexact, settings, also_in), strict=True)}
    case = Case(server=calls[0].server, calls=[])
    for call in calls:
        values, typed = found.get(id(call)), given.get(call.step)
        tool = values.tool if values and is_dispatcher(values.tool) else call.tool_name
        if values:
            arguments = values.arguments or {}
        elif id(call) in found:
            arguments = _intact_arguments(call, typed)
        else:
            arguments = call.arguments or {}
        if not (tool and isinstance(arguments, dict)):
            raise ReplayError(f"step {call.step} is no well-formed call. Choose the others with --step.")
        case.calls.append(CaseCall(tool, arguments | (typed or {}), was=ending_of(call)))
    return case


def ending_of(call: Call) -> str:
    return f"{call.outcome} ({call.cause})" if call.cause not in (None, "unknown") else call.outcome


def _is_exact(call: Call, key: bytes) -> bool:
    """The hash was taken before anything was masked or cut. A recording from another home has another key."""
    if digest(canonical(call.arguments or {}), key=key) == call.args_hash:
        return True
    return call.args_hash is not None and not call.truncated and not _damaged(call)


def _damaged(call: Call) -> list[str]:
    """The arguments whose values are missing, masked or cut."""
    kept = call.arguments if isinstance(call.arguments, dict) else {}
    marks = MASK.encode(), '…"'.encode()
    return [
        name
        for name in {**(call.args_shape or {}), **kept}
        if name not in kept or call.truncated or any(mark in canonical(kept[name]) for mark in marks)
    ]


def _intact_arguments(call: Call, typed: dict[str, Any] | None) -> dict[str, Any]:
    damaged, kept = _damaged(call), call.arguments if isinstance(call.arguments, dict) else {}
    # Where nothing was kept, what is typed is the whole call.
    missing = [name for name in damaged if name not in (typed or {})] if kept or typed is None else []
    if missing or typed is None:
        example = ", ".join(f'"{name}": …' for name in missing[:5]) or "…"
        why = "were masked or cut in the recording" if kept else "were not recorded"
        raise ReplayError(
            f"the arguments of step {call.step} ({call.tool_name}) {why}, and no transcript on this machine has them. "
            f"Give them again: --arguments '{call.step}={{{example}}}'"
        )
    return {name: value for name, value in kept.items() if name not in damaged}
