"""Runs all detectors of a session, so that a bug in one costs only its own findings."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from mcpsight.record import detectors as package
from mcpsight.record.detectors.base import Detector
from mcpsight.record.detectors.drift import Drift, History
from mcpsight.record.protocol.observer import Observer
from mcpsight.record.protocol.server import RecordedServer
from mcpsight.record.protocol.session import Origin

OnFault = Callable[[str, Exception], None]

_HOOKS = [name for name in vars(Observer) if not name.startswith("_")]

# A detector needs only its file: every subclass of Detector in this folder runs.
for module in iter_modules(package.__path__):
    import_module(f"{package.__name__}.{module.name}")


class AllDetectors(Observer):
    def __init__(self, server: RecordedServer, origin: Origin, history: History, on_fault: OnFault) -> None:
        kinds = tuple(Detector.__subclasses__())
        detectors = {kind: Drift(server, origin, history) if kind is Drift else kind(server, origin) for kind in kinds}
        for hook, interested in _users_of_each_hook(kinds).items():  # type: ignore[arg-type]
            setattr(self, hook, _calling_each([getattr(detectors[kind], hook) for kind in interested], on_fault))


@cache
def _users_of_each_hook(kinds: tuple[type[Detector], ...]) -> dict[str, list[type[Detector]]]:
    in_order = sorted(kinds, key=lambda kind: kind.__name__)
    return {hook: [kind for kind in in_order if getattr(kind, hook) is not getattr(Observer, hook)] for hook in _HOOKS}


def _calling_each(hooks: list[Callable[..., None]], on_fault: OnFault) -> Callable[..., None]:
    def call_each(*happening: Any) -> None:
        for hook in hooks:
            try:
                hook(*happening)
            except Exception as fault:
                on_fault(hook.__qualname__, fault)

    return call_each
