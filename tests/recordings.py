"""Recordings made by the real core, from scripted conversations at a time that the test chooses."""

import json
import time
from itertools import count

from conversation import Talk

_sessions = count(1)


class Session(Talk):
    """`save` appends what has happened since the last time to the home's daily files."""

    def __init__(self, home, start=None, server="shop", agent="agent-1", **settings):
        self.home = home
        self._saved = 0
        start = time.time() if start is None else start
        super().__init__(start=start, server=server, session_id=f"s{next(_sessions)}", agent=agent, **settings)

    def calls(self, number, tool="query_db", failures=0, seconds=0.0, slow_at=None, slow_in=None):
        """Each has arguments of its own, so that they are no loop."""
        pending = [self.call(tool, n=len(self.events)) for _ in range(number)]
        self.now += seconds
        for n, call in enumerate(pending):
            call.waits_at(slow_at, slow_in)
            call.fails("PRIVATE words") if n < failures else call.returns()
        return self

    def loops(self, tool="query_db"):
        episode = len(self.events)
        for _ in range(3):
            self.call(tool, episode=episode).fails("PRIVATE words")
        return self

    def save(self):
        (self.home / "logs").mkdir(parents=True, exist_ok=True)
        days = {}
        for event in self.events[self._saved :]:
            days.setdefault(event["timestamp"][:10].replace("-", ""), []).append(json.dumps(event) + "\n")
        for day, lines in days.items():
            with (self.home / "logs" / f"tools_{day}.jsonl").open("a") as file:
                file.write("".join(lines))
        self._saved = len(self.events)
        return self

    @property
    def chain_id(self):
        return self.events.where(event="call")[-1]["chain_id"]
