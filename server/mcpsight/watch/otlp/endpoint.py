"""Where each signal goes and how, from `otlp_endpoint` and OpenTelemetry's standard variables."""

import gzip
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from mcpsight.settings import SettingsError
from mcpsight.watch.delivery import parse_url, post

Signal = Literal["traces", "logs"]

_PREFIX = "OTEL_EXPORTER_OTLP_"
_GRPC_PORT = 4317


def pairs(variable: str, text: str) -> dict[str, str]:
    """A list such as a=1,b=2, whose values may be percent-encoded."""
    items = [item.partition("=") for item in text.split(",") if item.strip()]
    if not all(name.strip() and equals for name, equals, _ in items):
        raise SettingsError(f"{variable} must be a list such as name=value,other=value.")
    return {unquote(name.strip()): unquote(value.strip()) for name, _, value in items}


class Endpoint:
    def __init__(self, signal: Signal, url: str, environ: Mapping[str, str]) -> None:
        def variable(name: str, default: str = "") -> str:
            return (environ.get(f"{_PREFIX}{signal.upper()}_{name}") or environ.get(_PREFIX + name) or default).strip()

        parts = parse_url("the OTLP endpoint", url, ("http", "https"), "http://localhost:4318")
        protocol = variable("PROTOCOL")
        if protocol == "grpc" or (parts.port == _GRPC_PORT and not protocol):
            raise SettingsError(
                f"mcpsight sends OTLP over HTTP, not gRPC. Use the receiver's HTTP port, usually 4318, and set "
                f"{_PREFIX}PROTOCOL=http/protobuf."
            )
        self._url = url
        self._headers = pairs(_PREFIX + "HEADERS", variable("HEADERS")) | {"Content-Type": "application/x-protobuf"}
        if not all(re.fullmatch(r"[\w.-]+: [ -~]*", ": ".join(pair), re.ASCII) for pair in self._headers.items()):
            raise SettingsError(f"{_PREFIX}HEADERS must be plain ASCII, such as api-key=value.")
        if variable("COMPRESSION") == "gzip":
            self._headers["Content-Encoding"] = "gzip"
        if not (milliseconds := variable("TIMEOUT", "10000")).isdecimal():
            raise SettingsError(f"{_PREFIX}TIMEOUT must be a number of milliseconds, such as 10000.")
        self._time_limit = min(int(milliseconds) / 1000 or 600, 600)
        files = {name: variable(name) for name in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")}
        for name, path in files.items():
            if path and not Path(path).is_file():
                raise SettingsError(f"{_PREFIX}{name} must name a PEM file that exists.")
        authority, certificate, key = files.values()
        self._tls: dict[str, Any] = {
            "verify": authority or True,
            "cert": (certificate, key) if key else certificate or None,
        }

    def send(self, body: bytes) -> bytes:
        packed = gzip.compress(body, 1) if "Content-Encoding" in self._headers else body
        return post(self._url, packed, self._headers, self._time_limit, **self._tls)


def endpoints(setting: str | None, environ: Mapping[str, str]) -> dict[Signal, Endpoint]:
    """Empty if nothing is set. The setting beats the variables."""
    found = {}
    signal: Signal
    for signal in ("traces", "logs"):
        own = "" if setting else environ.get(f"{_PREFIX}{signal.upper()}_ENDPOINT", "").strip()
        base = re.sub(r"(/v1/(traces|logs))?/*$", "", setting or environ.get(_PREFIX + "ENDPOINT", "").strip())
        if (own or base) and environ.get(f"OTEL_{signal.upper()}_EXPORTER") != "none":
            found[signal] = Endpoint(signal, own or f"{base}/v1/{signal}", environ)
    return found
