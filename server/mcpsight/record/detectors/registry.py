"""Runs all detectors of a session, so that a bug in one costs only its own findings."""

from collections.abc import Callable
from typing import Any

from mcpsight.record.detectors.crash import Crashes
from mcpsight.record.detectors.drift import Drift, History
from mcpsight.record.detectors.hang import Hangs
from mcpsight.record.detectors.large_reply import LargeReplies
from mcpsight.record.detectors.loop import Loops
from mcpsight.record.detectors.violation import Violations
from mcpsight.record.protocol.observer import Observer
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin

OnFault = Callable[[str, Exception], None]

_HOOKS = [name for name in vars(Observer) if not name.startswith("_")]


class AllDetectors(Observer):
    def __init__(self, server: RecordedServer, origin: Origin, history: History, on_fault: OnFault) -> None:
        detectors = [
            Hangs(server, origin),
            Loops(server, origin),
            LargeReplies(server, origin),
            Drift(server, origin, history),
            Violations(server, origin),
            Crashes(server, origin),
        ]
        for hook in _HOOKS:
            interested = [getattr(detector, hook) for detector in detectors if hook in vars(type(detector))]
            setattr(self, hook, _calling_each(interested, on_fault))


def _calling_each(hooks: list[Callable[..., None]], on_fault: OnFault) -> Callable[..., None]:
    def call_each(*happening: Any) -> None:
        for hook in hooks:
            try:
                hook(*happening)
            except Exception as fault:
                on_fault(hook.__qualname__, fault)

    return call_each
