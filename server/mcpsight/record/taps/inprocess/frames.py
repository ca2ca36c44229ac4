"""Tells the server's own code from libraries and from the SDK, and names a line of it."""

import gc
import os
import sys
import sysconfig
from collections.abc import Callable, Container, Iterable
from functools import lru_cache, partial
from operator import call
from types import FrameType
from typing import Any, NamedTuple

SDKS = ("mcp", "fastmcp", "fastapi_mcp")
# What stands between a request and a tool's own code.
_PLUMBING = frozenset(
    {*SDKS, "mcp_types", "mcpsight", "anyio", "trio", "pydantic", "pydantic_core", "jsonschema", "opentelemetry"}
    | {"sentry_sdk", "docket", "uncalled_for", "wrapt", "uvloop"}
)
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")

Line = tuple[FrameType, int]

OWN_PACKAGES: set[str] = set()
"""Those that called `instrument()`. They are the server's own even where they are installed as libraries are."""


class Module(NamedTuple):
    name: str
    package: str
    is_standard: bool
    is_plumbing: bool
    is_installed: bool


def module_of(frame: FrameType) -> Module:
    name = str(frame.f_globals.get("__name__"))
    if name in ("__main__", "__mp_main__"):
        spec, path = frame.f_globals.get("__spec__"), frame.f_globals.get("__file__")
        name = spec.name if spec else _stem(path) if path else name
    return _module(name, frame.f_code.co_filename)


@lru_cache(maxsize=8)
def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


@lru_cache(maxsize=1024)
def _module(name: str, path: str) -> Module:
    package = name.partition(".")[0]
    is_standard = package in sys.stdlib_module_names and path.startswith((_STANDARD_LIBRARY, "<"))
    is_plumbing = is_standard or (package in _PLUMBING and not name.startswith("mcpsight.shop."))
    # Compiled extensions and generated code have no path of their own.
    is_installed = not os.path.isabs(path) or any(folder in path for folder in _INSTALLED)
    return Module(name, package, is_standard, is_plumbing, is_installed)


def is_own(module: Module, also: Container[str] = ()) -> bool:
    """`also` names further packages of the server's."""
    if module.is_plumbing:
        return False
    return not module.is_installed or module.package in OWN_PACKAGES or module.package in also


def tool_package(modules: Iterable[Module]) -> list[str]:
    """Of a stack that begins in the SDK, the first package that is no plumbing is the tool's. Empty if none is."""
    return next(([module.package] for module in modules if not module.is_plumbing), [])


def place_of(frame: FrameType, line: int) -> str:
    """As in `raised_at`: module:function:line."""
    return valid(f"{module_of(frame).name}:{frame.f_code.co_qualname.replace('<locals>.', '')}:{line}"[:256])


def without_gc(read: Callable[..., Any], *arguments: object) -> Any:
    """For a compiled function that reads another thread's frames.

    Python 3.11 may collect garbage in the middle of one. `sys._current_frames` then deadlocks if a `threading.local`
    is freed, and any finalizer may let that thread return from the frame that is being read.
    """
    if sys.version_info >= (3, 12) or not gc.isenabled():
        return read(*arguments)
    try:
        # No Python code runs between the three, so no other thread ever finds the collector off.
        steps: tuple[Any, ...] = gc.disable, partial(read, *arguments), gc.enable
        results: list[Any] = list(map(call, steps))
    except BaseException:
        gc.enable()
        raise
    return results[1]


def valid(text: str) -> str:
    """An event can hold no lone surrogate."""
    return text if text.isascii() else text.encode(errors="replace").decode()
