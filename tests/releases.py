"""Simulates pairs of releases whose trouble clusters as real trouble does, and counts how often `compare` objects."""

import json
import random
import time
from collections import defaultdict
from typing import NamedTuple

from mcpsight.events import Moment
from mcpsight.query.compare.changes import ChangeFinder
from mcpsight.query.compare.sides import pairs_in
from mcpsight.query.compare.verdicts import changes_in, judged, sampled
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection

DAY = 86400


class Release(NamedTuple):
    sessions: int = 30
    calls_a_session: int = 15
    tools: int = 1
    failing: float = 0.01
    bad_sessions: float = 0
    """The share of sessions in which every call fails."""
    outages: float = 0
    """How many to expect in the release's day. Each lasts up to four hours."""
    slow_sessions: float = 0
    """The standard deviation of the logarithm of a session's own speed."""
    slow_outages: bool = False
    slower: float = 1
    empty: float = 0


NOISES = {
    "independent failures": Release(failing=0.1, tools=3),
    "sessions that fail": Release(bad_sessions=0.05),
    "three long sessions": Release(sessions=3, calls_a_session=100, bad_sessions=0.05),
    "outages": Release(sessions=100, calls_a_session=4, outages=1),
    "slow sessions and hours": Release(slow_sessions=1, outages=1, slow_outages=True),
}


def ends_of(server, version, start, release, rng):
    begins = [start + rng.uniform(0, DAY) for _ in range(20) if rng.random() < release.outages / 20]
    outages = [(begin, begin + rng.uniform(600, 4 * 3600)) for begin in begins]
    for _ in range(release.sessions):
        session, now = f"{rng.getrandbits(64):016x}", start + rng.uniform(0, DAY)
        is_bad, speed = rng.random() < release.bad_sessions, rng.lognormvariate(0, release.slow_sessions)
        for step in range(1, release.calls_a_session + 1):
            now += 3
            in_outage = any(begin <= now < end for begin, end in outages)
            is_down = is_bad or (in_outage and not release.slow_outages)
            failed, span = is_down or rng.random() < release.failing, f"{rng.getrandbits(64):016x}"
            took = rng.lognormvariate(4, 0.8) * speed * release.slower * (20 if in_outage else 1)
            end = {"event": "call", "v": 1, "timestamp": Moment(now, 0).timestamp, "server": server}
            end |= {"session_id": session, "chain_id": session, "step": step, "span_id": span, "args_hash": span}
            end |= {"tool_name": f"tool_{rng.randrange(release.tools)}", "server_version": version}
            end |= {"duration_ms": round(took, 3), "content_length": 300, "is_error": failed}
            if failed:
                cause = "upstream" if is_down else "timeout"
                end |= {"direction": "error", "outcome": "tool_error", "cause": cause, "blame": "server"}
                yield end | {"error_type": "tool_error", "error_group": cause.ljust(12, "0")}
            else:
                yield end | {"direction": "response", "outcome": "ok", "empty": rng.random() < release.empty}


def alarms(home, trials, before, after, seed=0):
    """Each server is a trial, and is judged alone. Only their calls are read together, which is far quicker."""
    rng, days, now = random.Random(seed), defaultdict(list), time.time()
    for trial in range(trials):
        for version, start, release in (("1", now - 5 * DAY, before), ("2", now - 3 * DAY, after)):
            for end in ends_of(f"s{trial}", version, start, release, rng):
                days[end["timestamp"][:10].replace("-", "")].append(json.dumps(end) + "\n")
    (home / "logs").mkdir(parents=True)
    for day, lines in days.items():
        (home / f"logs/tools_{day}.jsonl").write_text("".join(lines))
    with Recordings([], Selection(), home) as recordings:
        (pair,) = pairs_in(recordings, ["1", "2"])
        sides, changes = sampled(pair), []
        assert len({server for server, _ in sides[1]}) == trials
        for trial in range(trials):
            old, new = ({tool: each for tool, each in side.items() if tool[0] == f"s{trial}"} for side in sides)
            finder = ChangeFinder([(old[tool], new[tool]) for tool in old.keys() & new.keys()])
            changes += changes_in(finder, old, new)
        return len({regression.server for regression in judged(pair, changes)[0]})
