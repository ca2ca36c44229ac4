"""`mcpsight.instrument`: records a Python server from inside."""

import os
from importlib import metadata
from typing import Any, TypeVar

from mcpsight import settings
from mcpsight.record.stderr import warn, warn_and_use_default

Server = TypeVar("Server")

_SDKS = ("mcp", "fastmcp")


def instrument(
    server: Server,
    *,
    name: str | None = None,
    logs: bool = False,
    metrics_path: str | None = "/metrics",
    metrics_port: int | None = None,
    metrics_host: str = "127.0.0.1",
    helper: bool = True,
    home: str | os.PathLike[str] | None = None,
    **options: object,
) -> Server:
    """Record every call to an `MCPServer`, a `FastMCP` or a low-level `Server`. Call it before the server runs.

    name: the server's name in the recordings. Default: its own.
    logs: also record its `logging` records, masked, each joined to the call that was running.
    metrics_path: where its HTTP app serves Prometheus metrics, or None for nowhere.
    metrics_port, metrics_host: also serve them on a port of their own, as a stdio server must.
    helper: record in a helper process, where there can be one. False records on a thread of the server's.
    home, options: settings such as `capture="arguments"` or `hung_after="2m"`. They count as flags.
    """
    if not any(kind.__module__.partition(".")[0] in _SDKS for kind in type(server).__mro__):
        raise TypeError(
            f"mcpsight.instrument() needs an MCPServer, a FastMCP or a low-level Server, and got a "
            f"{type(server).__name__}. Any other server can be recorded with `mcpsight wrap`."
        )
    if unknown := options.keys() - settings.OPTIONS.keys():
        raise TypeError(f"mcpsight.instrument() has no option {min(unknown)!r}. See help(mcpsight.instrument).")
    chosen = settings.load({"home": home, **options}, warn_and_use_default)
    metrics_address = None if metrics_port is None else (metrics_host, metrics_port)
    try:
        _hook(server, name, chosen, logs, helper, metrics_path, metrics_address)
    except Exception as fault:
        warn(
            f"instrument() cannot hook {_sdk_versions()} ({type(fault).__name__}). The server runs as usual, but its "
            "calls may not be recorded. Upgrade mcpsight, or use `mcpsight wrap` or `mcpsight proxy`."
        )
    return server


def _hook(
    server: Any,
    name: str | None,
    chosen: settings.Settings,
    logs: bool,
    helper: bool,
    metrics_path: str | None,
    metrics_address: tuple[str, int] | None,
) -> None:
    # Imported here, since they depend on the SDK and what it brings, which may have changed.
    from mcpsight.record.taps.inprocess import apps, hooks
    from mcpsight.record.taps.inprocess.courier import COURIER
    from mcpsight.record.taps.inprocess.metrics_endpoint import ENDPOINT
    from mcpsight.record.taps.inprocess.tap import tap_for

    COURIER.wants_a_helper &= helper
    lowlevel = hooks.lowlevel_of(server)
    if hasattr(lowlevel, "_mcpsight"):
        return
    lowlevel._mcpsight = tap = tap_for(name or lowlevel.name, chosen)
    hooks.attach(tap, server)
    apps.attach(tap, server, metrics_path)
    if metrics_address:
        ENDPOINT.serve_on(*metrics_address)
    if logs and not tap.records_logs:
        from mcpsight.record.taps.inprocess import logs as log_records

        tap.records_logs = True
        log_records.attach(tap)


def _sdk_versions() -> str:
    found = [(name, package.version) for name in _SDKS for package in metadata.distributions(name=name)]
    return " with ".join(f"{name} {version}" for name, version in found) or "this SDK"
