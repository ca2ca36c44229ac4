"""Folds the steps of a chain that only repeat a failure that was already shown."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import groupby

import msgspec

from mcpsight.model.calls import Call
from mcpsight.model.chains import Step
from mcpsight.wording import counted, in_words

_FEWEST_FOLDED = 2
_MOST_NAMED = 4


class Repeats(msgspec.Struct):
    """Neighbouring steps, each of which ended as an earlier call of its tool did. The first and the last failed."""

    steps: list[Step]

    @property
    def summary(self) -> str:
        counts = Counter((step.call.name, step.call.is_error, step.call.outcome) for step in self.steps)
        parts = [
            f"{name} failed {'again' if count == 1 else f'{count:,} more times'} as above"
            if has_failed
            else f"{name} {in_words(outcome)} ({counted(count, 'call')})"
            for (name, has_failed, outcome), count in counts.items()
        ]
        more = [f"and {len(parts) - _MOST_NAMED:,} more"] if parts[_MOST_NAMED:] else []
        return "; ".join(parts[:_MOST_NAMED] + more)


def error_of(call: Call) -> Hashable:
    """What two failures share if they are the same error."""
    return call.server, call.tool_name, call.ending, call.error_group or call.reason, call.raised_at


def folded(steps: Sequence[Step], keep: Call | None = None) -> list[Step | Repeats]:
    """`keep` is never folded."""
    seen: set[Hashable] = set()

    def is_repeat(step: Step) -> bool:
        call = step.call
        findings = frozenset((finding.anomaly, finding.severity) for finding in step.findings)
        is_recovery = step.retry_of is not None and not call.is_error
        signature = error_of(call), findings, is_recovery, call.slow_at
        was_seen = signature in seen
        seen.add(signature)
        return was_seen and call is not keep

    rows: list[Step | Repeats] = []
    for are_repeats, group in groupby(steps, is_repeat):
        run = list(group)
        failed = [place for place, step in enumerate(run) if step.call.is_error] if are_repeats else []
        if len(failed) < _FEWEST_FOLDED:
            rows += run
        else:
            rows += [*run[: failed[0]], Repeats(run[failed[0] : failed[-1] + 1]), *run[failed[-1] + 1 :]]
    return rows
