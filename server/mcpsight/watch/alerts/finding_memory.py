"""What `watch` remembers of earlier findings, so that it tells of neither a habit nor a repeat."""

import msgspec

from mcpsight.model.findings import Finding
from mcpsight.rules.findings import DAY, LONG_CALLS_WITHIN, LongCalls, is_long_success

_LONG_CALLS_KEPT = 100


class _Told(msgspec.Struct):
    time: float
    agent: str | None
    has_hit_others: bool = False


class FindingMemory(msgspec.Struct):
    told: dict[str, _Told] = {}
    long_calls: dict[str, dict[str, list[tuple[float, float]]]] = {}
    """By server and tool: when each ended, and how long it took."""

    def learn_from(self, finding: Finding) -> None:
        if is_long_success(finding):
            calls = self.long_calls.setdefault(finding.server, {}).setdefault(finding.label or "", [])
            calls[:] = [*calls[1 - _LONG_CALLS_KEPT :], (finding.time, finding.duration_ms or 0)]

    def long_calls_of(self, finding: Finding) -> LongCalls:
        calls = self.long_calls.get(finding.server, {}).get(finding.label or "", [])
        return LongCalls.of([took for ended, took in calls if ended > finding.time - LONG_CALLS_WITHIN])

    def should_tell(self, key: str, finding: Finding, is_busy: bool, episode: float) -> bool:
        """One person's own server tells of each episode. One that is busy, or has several agents, of one in a day."""
        if (told := self.told.get(key)) and abs(since := finding.time - told.time) < DAY:
            told.has_hit_others |= finding.agent_id != told.agent
            if told.has_hit_others or is_busy or since < episode:
                return False
        self.told = {other: each for other, each in self.told.items() if finding.time - each.time < DAY}
        self.told[key] = _Told(finding.time, finding.agent_id)
        return True
