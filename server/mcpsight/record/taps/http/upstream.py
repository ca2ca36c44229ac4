"""Connections to the target: direct or through the network's own proxy, and kept for the next request."""

import asyncio
import ipaddress
import os
import ssl
import sys
import time
from contextlib import suppress
from functools import cached_property
from typing import Any, Protocol
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from mcpsight.loopback import LOOPBACK
from mcpsight.record.taps.http.target import ProxyTarget
from mcpsight.record.taps.http.wire import NotHttpError, head_size, response_head

_TIME_TO_CONNECT = 10
# uvicorn and Node close an idle connection after 5 s, and a request should not meet that close.
_KEEP_ALIVE = 4
_LONGEST_EARLY_ANSWER = 256 * 1024


class GatewayError(OSError):
    """The network's proxy cannot be reached, or refuses. The text is ours, and holds no credentials."""


class Listener(Protocol):
    def server_sent(self, data: bytes) -> None: ...
    def server_left(self, error: Exception | None) -> None: ...
    def server_is_full(self, is_full: bool) -> None: ...


class TargetConnection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self) -> None:
        self.listener: Listener | None = None
        self.idle_since = 0.0
        self.closed_before_receiving = False
        """Whether the server is known to have closed it before all that we sent had arrived."""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        if self.listener:
            self.listener.server_sent(data)
        else:
            self.transport.abort()

    def eof_received(self) -> None:
        self.closed_before_receiving = _has_unacknowledged_bytes(self.transport)

    def connection_lost(self, error: Exception | None) -> None:
        if error and self.listener and not self.transport.get_extra_info("sslcontext"):
            # A server may refuse an upload and close. asyncio then stops at the failed write, with the answer unread.
            with suppress(OSError):
                if answer := os.read(self.transport.get_extra_info("socket").fileno(), _LONGEST_EARLY_ANSWER):
                    self.listener.server_sent(answer)
        if self.listener:
            self.listener.server_left(error)

    def pause_writing(self) -> None:
        if self.listener:
            self.listener.server_is_full(True)

    def resume_writing(self) -> None:
        if self.listener:
            self.listener.server_is_full(False)


def _has_unacknowledged_bytes(transport: asyncio.Transport) -> bool:
    """The packet that closes a connection acknowledges all that its sender had received. Only Linux tells us."""
    if sys.platform == "linux" and (socket := transport.get_extra_info("socket")):
        import fcntl
        import termios

        with suppress(OSError, ValueError):
            return any(fcntl.ioctl(socket.fileno(), termios.TIOCOUTQ, bytes(4)))
    return False


class _Tunnel(asyncio.Protocol):
    """Reads a proxy's answer to CONNECT."""

    def __init__(self) -> None:
        self.status: asyncio.Future[int | None] = asyncio.get_running_loop().create_future()
        self._received = b""

    def data_received(self, data: bytes) -> None:
        self._received += data
        try:
            if (size := head_size(self._received)) and not self.status.done():
                self.status.set_result(response_head(self._received[:size]).status)
        except NotHttpError:
            self.connection_lost(None)

    def connection_lost(self, _: Exception | None) -> None:
        if not self.status.done():
            self.status.set_result(None)


def gateway_for(target: ProxyTarget) -> ProxyTarget | None:
    """The proxy that HTTPS_PROXY or HTTP_PROXY names for it, unless NO_PROXY excepts it. Raises ValueError."""
    variables, host, is_plain = getproxies_environment(), str(target.url.raw_host), target.url.scheme == "http"
    named = variables.get(target.url.scheme, "").strip()
    excepted = proxy_bypass_environment(f"{host}:{target.url.port}", variables)
    if not named or excepted or _is_in(host, variables.get("no", "")) or (is_plain and host in LOOPBACK):
        return None
    gateway = ProxyTarget(named if "://" in named else f"http://{named}")
    # A proxy on another machine cannot reach this one's loopback.
    return None if host in LOOPBACK and gateway.url.raw_host not in LOOPBACK else gateway


def _is_in(host: str, networks: str) -> bool:
    for network in networks.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return True
    return False


class Pool:
    def __init__(self, target: ProxyTarget, gateway: ProxyTarget | None) -> None:
        self._target, self._gateway = target, gateway
        self._idle: list[TargetConnection] = []
        self._sweep: asyncio.TimerHandle | None = None

    def take(self) -> TargetConnection | None:
        while self._idle:
            connection = self._idle.pop()
            if not connection.transport.is_closing() and time.monotonic() - connection.idle_since < _KEEP_ALIVE:
                return connection
            connection.transport.abort()
        return None

    def keep(self, connection: TargetConnection) -> None:
        connection.idle_since = time.monotonic()
        connection.transport.resume_reading()
        self._idle.append(connection)
        self._sweep = self._sweep or asyncio.get_running_loop().call_later(_KEEP_ALIVE, self._close_idle)

    async def connect(self) -> TargetConnection:
        """Raises OSError."""
        async with asyncio.timeout(_TIME_TO_CONNECT):
            connection = TargetConnection()
            if self._gateway is None:
                await self._open(self._target, connection)
            elif self._target.url.scheme == "http":
                await self._open_gateway(self._gateway, connection)
            else:
                await self._tunnel(self._gateway, connection)
            return connection

    async def _open(self, peer: ProxyTarget, protocol: asyncio.Protocol) -> asyncio.Transport:
        tls = self._tls if peer.url.scheme == "https" else None
        transport, _ = await asyncio.get_running_loop().create_connection(
            lambda: protocol, str(peer.url.raw_host), peer.url.port or 0, ssl=tls, happy_eyeballs_delay=0.25
        )
        return transport

    async def _open_gateway(self, gateway: ProxyTarget, protocol: asyncio.Protocol) -> asyncio.Transport:
        try:
            return await self._open(gateway, protocol)
        except OSError:
            raise GatewayError(f"the proxy at {gateway.address} cannot be reached") from None

    async def _tunnel(self, gateway: ProxyTarget, connection: TargetConnection) -> None:
        transport = await self._open_gateway(gateway, tunnel := _Tunnel())
        try:
            login = f"Proxy-Authorization: {gateway.authorization}\r\n" if gateway.authorization else ""
            address = self._target.address
            transport.write(f"CONNECT {address} HTTP/1.1\r\nHost: {address}\r\n{login}\r\n".encode())
            if not 200 <= (status := await tunnel.status or 0) < 300:
                answer = f"refused to connect to it (HTTP {status})" if status else "gave no answer in HTTP"
                raise GatewayError(f"the proxy at {gateway.address} {answer}")
            loop, name = asyncio.get_running_loop(), self._target.url.raw_host
            connection.connection_made(await loop.start_tls(transport, connection, self._tls, server_hostname=name))
        except BaseException:
            transport.abort()
            raise

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _close_idle(self) -> None:
        now, self._sweep = time.monotonic(), None
        while self._idle and now - self._idle[0].idle_since >= _KEEP_ALIVE:
            self._idle.pop(0).transport.close()
        if self._idle:
            self._sweep = asyncio.get_running_loop().call_later(_KEEP_ALIVE, self._close_idle)
