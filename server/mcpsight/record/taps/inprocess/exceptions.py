"""Says what an exception is and where the server's own code raised it."""

import os
import sys
import sysconfig
from traceback import walk_tb
from types import FrameType

from mcpsight.record.protocol.calls import Raised
from mcpsight.record.taps.inprocess.notes import valid

_SDKS = ("mcp", "fastmcp")
# What stands between a request and a tool's own code.
_PLUMBING = frozenset(
    {*_SDKS, "mcp_types", "mcpsight", "anyio", "trio", "pydantic", "pydantic_core", "jsonschema", "opentelemetry"}
    | {"sentry_sdk", "docket", "uncalled_for"}
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_LONGEST_CHAIN = 20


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
    return Raised(type(error).__name__, valid(str(error)[:4096]), _where(frames))


def _where(frames: list[tuple[FrameType, int]]) -> str | None:
    """The innermost line of the server's own code: the tool's package, and whatever is not installed as a library."""
    frames = [(frame, line) for frame, line in frames if not _is_plumbing(frame)]
    for frame, line in reversed(frames):
        if _package(frame) == _package(frames[0][0]) or not _is_installed(frame):
            return valid(f"{_module(frame)}:{frame.f_code.co_qualname.replace('<locals>.', '')}:{line}"[:256])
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
