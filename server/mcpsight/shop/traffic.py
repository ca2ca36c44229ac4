"""What `demo-traffic` records: the made-up team's past, and then its present beside real agents on the real shop."""

import time
from collections.abc import Iterable
from operator import attrgetter
from pathlib import Path

import anyio

from mcpsight.events import Event, Moment
from mcpsight.log.append import Appender
from mcpsight.record.stderr import warn
from mcpsight.shop import agent, simulation
from mcpsight.shop.team import SHOP

_BY_TIME = attrgetter("timestamp")


def write_history(home: Path, seconds: float) -> None:
    """It sets off no alert. A second run adds only what came after the first."""
    now = time.time()
    ended = home / "logs" / ".demo-history"
    since = max(now - seconds, ended.stat().st_mtime if ended.exists() else 0)
    events = sorted((event for each in simulation.sessions(now, since, now) for event in each), key=_BY_TIME)
    for event in events:
        event.history = True
    Appender(home, SHOP, warn).append(events)
    if events:
        ended.touch()


def write_outage(home: Path, server: str, seconds: float) -> float:
    """Makes up an outage that has just ended, and returns when its recording begins."""
    now = time.time()
    began = now - seconds - 60
    Appender(home, server, warn).append(simulation.heartbeats(server, began - 60, now, [(began, began + seconds)]))
    return began - 61


async def make_traffic(home: Path, seconds: float) -> None:
    now = time.time()
    async with anyio.create_task_group() as everyone:
        everyone.start_soon(agent.keep_shopping, home, SHOP, seconds)
        everyone.start_soon(_write_when_due, home, simulation.sessions(now, now, now + seconds))


async def _write_when_due(home: Path, sessions: Iterable[list[Event]]) -> None:
    appender = Appender(home, SHOP, warn)
    waiting: list[Event] = []

    async def write_until(timestamp: str) -> None:
        while waiting and waiting[0].timestamp <= timestamp:
            while waiting[0].timestamp > Moment.now().timestamp:
                await anyio.sleep(0.2)
            appender.append([waiting.pop(0)])

    for session in sessions:
        await write_until(session[0].timestamp)
        waiting[:] = sorted(waiting + session, key=_BY_TIME)
    if waiting:
        await write_until(waiting[-1].timestamp)
