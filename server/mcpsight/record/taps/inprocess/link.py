"""What the server's side and the worker's thread share: a conversation, and a request that is running."""

import os
import sys
import sysconfig
from contextvars import ContextVar
from functools import partial
from traceback import walk_tb
from types import FrameType
from typing import Any

from mcpsight.record.protocol.calls import LiveCall, Raised
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.threaded import Link, ThreadedTap

_SDKS = ("mcp", "fastmcp")
# What stands between a request and a tool's own code.
_PLUMBING = frozenset(
    {*_SDKS, "mcp_types", "mcpsight", "anyio", "trio", "pydantic", "pydantic_core", "jsonschema", "opentelemetry"}
    | {"sentry_sdk", "docket", "uncalled_for"}
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_LONGEST_CHAIN = 20


class WrappedLink(Link):
    """A conversation that `mcpsight wrap` records already, under this session id and name."""

    def __init__(self, note: tuple[str, str, str]) -> None:
        super().__init__("stdio")
        self.session_id, _, self.name = note


class Running:
    """A request that is being handled. The worker's thread fills in its call."""

    def __init__(self, tap: ThreadedTap, link: Link, params: Any) -> None:
        self.tap, self.link, self.params = tap, link, params
        self.call: LiveCall | None = None

    def raised(self, error: BaseException) -> None:
        with harmless:
            self.tap.submit(partial(self._note, raised_by(error)))

    def _note(self, raised: Raised) -> None:
        if self.call:
            self.call.raised = raised


RUNNING: ContextVar[Running | None] = ContextVar("mcpsight_running", default=None)


def raised_by(error: BaseException) -> Raised:
    frames = list(walk_tb(error.__traceback__))
    for _ in range(_LONGEST_CHAIN):
        # The SDKs wrap a tool's exception in their own, and so does a task group.
        if isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
            error = error.exceptions[0]
        elif error.__cause__ and type(error).__module__.partition(".")[0] in _SDKS:
            error = error.__cause__
        else:
            break
        frames += walk_tb(error.__traceback__)
    return Raised(type(error).__name__, str(error)[:4096].encode(errors="replace").decode(), _where(frames))


def _where(frames: list[tuple[FrameType, int]]) -> str | None:
    """The innermost line of the server's own code: the tool's package, and whatever is not installed as a library."""
    frames = [(frame, line) for frame, line in frames if not _is_plumbing(frame)]
    for frame, line in reversed(frames):
        if _package(frame) == _package(frames[0][0]) or not _is_installed(frame):
            return f"{_module(frame)}:{frame.f_code.co_qualname.replace('<locals>.', '')}:{line}"[:256]
    return None


def _is_plumbing(frame: FrameType) -> bool:
    path, package = frame.f_code.co_filename, _package(frame)
    if package in sys.stdlib_module_names and path.startswith((_STANDARD_LIBRARY, "<")):
        return True
    return package in _PLUMBING and not _module(frame).startswith("mcpsight.shop.")


def _is_installed(frame: FrameType) -> bool:
    path = frame.f_code.co_filename
    # Compiled extensions and generated code have no path of their own.
    return not os.path.isabs(path) or any(folder in path for folder in _INSTALLED)


def _package(frame: FrameType) -> str:
    return _module(frame).partition(".")[0]


def _module(frame: FrameType) -> str:
    name = str(frame.f_globals.get("__name__"))
    if name not in ("__main__", "__mp_main__"):
        return name
    spec, path = frame.f_globals.get("__spec__"), frame.f_globals.get("__file__")
    return spec.name if spec else os.path.splitext(os.path.basename(path))[0] if path else name
