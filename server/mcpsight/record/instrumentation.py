"""`mcpsight.instrument`: records a Python server from inside."""

import os
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, TypeVar

from mcpsight import settings
from mcpsight.record.stderr import warn, warn_and_use_default
from mcpsight.record.taps.inprocess.frames import OWN_PACKAGES, SDKS, module_of

if TYPE_CHECKING:
    from mcpsight.record.taps.inprocess.identify import CallerInfo

Server = TypeVar("Server")


def instrument(
    server: Server,
    *,
    name: str | None = None,
    identify: "Callable[[CallerInfo], Mapping[str, object] | None] | None" = None,
    logs: bool = False,
    metrics_path: str | None = "/metrics",
    metrics_port: int | None = None,
    metrics_host: str = "127.0.0.1",
    home: str | os.PathLike[str] | None = None,
    **options: object,
) -> Server:
    """Record every call to an `MCPServer`, `FastMCP`, `FastApiMCP` or low-level `Server`. Call it before that runs.

    name: the server's name in the recordings. Default: its own.
    identify: given a request's `.headers` and its verified token's `.claims`, returns a dict of `user`, `tenant` and
        any tags, or None. It runs on the event loop for each request.
    logs: also record its `logging` records, masked, each joined to the call that was running.
    metrics_path: where its HTTP app serves Prometheus metrics, or None for nowhere.
    metrics_port, metrics_host: also serve them on a port of their own, as a stdio server must.
    home, options: settings such as `capture="arguments"` or `hung_after="2m"`. They count as flags.
    """
    if not any(kind.__module__.partition(".")[0] in SDKS for kind in type(server).__mro__):
        raise TypeError(
            f"mcpsight.instrument() needs an MCPServer, a FastMCP or a low-level Server, and got a "
            f"{type(server).__name__}. Any other server can be recorded with `mcpsight wrap`."
        )
    if unknown := sorted(options.keys() - settings.OPTIONS.keys()):
        warn(f"instrument() ignores {', '.join(unknown)}: there is no such argument. See help(mcpsight.instrument).")
    chosen = settings.load({"home": home, **options}, warn_and_use_default)
    variables = (os.environ.get(variable, "").strip() for variable in ("MCPSIGHT_HOME", "MCPSIGHT_OUTPUT"))
    is_destination_given = any((home, options.get("output"), *variables, chosen.output != "file"))
    OWN_PACKAGES.add(module_of(sys._getframe(1)).package)
    try:
        # Imported here, since they depend on the SDK and what it brings, which may have changed.
        from mcpsight.record.taps.inprocess import hooks
        from mcpsight.record.taps.inprocess.metrics_endpoint import ENDPOINT
        from mcpsight.record.taps.inprocess.tap import tap_for

        lowlevel = hooks.lowlevel_of(server)
        if hasattr(lowlevel, "_mcpsight"):
            return server
        tap = tap_for(name or lowlevel.name, chosen, is_destination_given)
        tap.identify = identify
        hooks.attach(tap, server, metrics_path)
        if metrics_port is not None:
            ENDPOINT.serve_on(metrics_host, metrics_port, chosen)
        if logs:
            from mcpsight.record.taps.inprocess import logs as log_records

            log_records.attach(tap)
    except Exception as fault:
        warn(
            f"instrument() cannot hook {_sdk_versions()} ({type(fault).__name__}). The server runs as usual, but its "
            "calls may not be recorded. Upgrade mcpsight, or use `mcpsight wrap` or `mcpsight proxy`."
        )
    return server


def _sdk_versions() -> str:
    from importlib import metadata

    found = [(name, package.version) for name in SDKS for package in metadata.distributions(name=name)]
    return " with ".join(f"{name} {version}" for name, version in found) or "this SDK"
