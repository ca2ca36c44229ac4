"""Checks that the target accepts connections, so that the proxy's heartbeat speaks for the server."""

import asyncio
from contextlib import suppress

from mcpsight.events import Moment
from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.http.tap import HttpTap
from mcpsight.record.taps.http.upstream import Pool

INTERVAL, INTERVAL_WHILE_FAILING = 15.0, 2.0
# Docker's port forwarder accepts a connection for a dead container, and then closes it.
_STAYS_OPEN = 0.25


class Reachability:
    def __init__(self, pool: Pool, tap: HttpTap) -> None:
        self._pool, self._tap = pool, tap
        self._in_doubt = asyncio.Event()

    def check_soon(self) -> None:
        """A client's request has failed."""
        self._in_doubt.set()

    async def watch(self) -> None:
        """Runs until it is cancelled."""
        while True:
            began, is_reachable = Moment.now(), await self._is_reachable()
            with harmless:
                if is_reachable:
                    self._tap.report_alive()
                else:
                    self._tap.report_failing("unreachable", began)
                self._tap.start_heartbeat()  # Only now, so that the first one is true.
            await asyncio.sleep(INTERVAL_WHILE_FAILING)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._in_doubt.wait(), INTERVAL - INTERVAL_WHILE_FAILING if is_reachable else 0)
            self._in_doubt.clear()

    async def _is_reachable(self) -> bool:
        """Nothing is sent on the connection, beyond a TLS handshake."""
        try:
            connection = await self._pool.connect()
        except (OSError, UnicodeError):
            return False
        try:
            await asyncio.sleep(_STAYS_OPEN)
            return not connection.transport.is_closing()
        finally:
            connection.transport.close()
