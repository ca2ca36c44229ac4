"""Sends the evaluator's notices on, or holds them back while a silence covers them."""

import time
from collections.abc import Callable, Container
from pathlib import Path

import msgspec

from mcpsight import silences
from mcpsight.rules import RULES
from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.state import Complain, StateFile

BLIND_RULE = "alerts_blind"
"""Of the one notice that is not the evaluator's: that Loki cannot be read, or gets nothing."""
_MOST_KEPT = 5000
_FINDINGS = {rule.name for rule in RULES if rule.tells_of_event}


class _Alert(msgspec.Struct):
    notice: Notice
    """The newest about it."""
    is_told: bool
    """The last message that people got about it said that it holds."""
    is_held: bool


class _State(msgspec.Struct):
    alerts: dict[str, _Alert] = {}


class Dispatcher:
    def __init__(
        self,
        home: Path,
        send: Callable[[list[Notice]], None],
        complain: Complain,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._home, self._send, self._clock = home, send, clock
        self._file = StateFile(home, "held", _State(), complain)
        self._alerts = self._file.value.alerts

    def tell(self, notices: list[Notice]) -> None:
        in_force = silences.active(self._home, self._clock())
        passed = [notice for notice in notices if self._passes(notice, _is_covered(in_force, notice))]
        for key in list(self._alerts)[:-_MOST_KEPT]:
            del self._alerts[key]
        self._hand_over(passed)

    def release(self, firing: Container[str], window: float) -> None:
        """Tells what still holds, and what has ended, of the alerts whose silence is over. `firing` has their keys."""
        if not self._alerts:
            return
        now, released = self._clock(), []
        in_force = silences.active(self._home, now)
        for key, alert in list(self._alerts.items()):
            notice = alert.notice
            if _is_covered(in_force, notice):
                alert.is_held = True
            elif notice.resolved or notice.rule in _FINDINGS:
                del self._alerts[key]
                if notice.resolved or now - notice.time <= window:  # As for `check`, a finding holds for a window.
                    released.append(notice)
            elif alert.is_held and (key in firing or notice.rule == BLIND_RULE):
                alert.is_held, alert.is_told = False, True
                released.append(_still_holding(notice, now))
        self._hand_over(released)

    def _passes(self, notice: Notice, is_covered: bool) -> bool:
        key = notice.key or notice.headline
        before = self._alerts.pop(key, None)
        if notice.resolved and before and not before.is_told:
            return False  # It began and ended within the silence.
        if is_covered or not (notice.resolved or notice.rule in _FINDINGS):
            is_told = not is_covered or notice.resolved or bool(before and before.is_told)
            self._alerts[key] = _Alert(notice, is_told, is_covered)
        return not is_covered

    def _hand_over(self, notices: list[Notice]) -> None:
        """The outboxes are saved first, so a kill in between repeats a notice and loses none."""
        if notices:
            self._send(notices)
        self._file.save()


def _is_covered(in_force: list[silences.Silence], notice: Notice) -> bool:
    return silences.covering(in_force, notice.server, notice.tool, notice.rule) is not None


def _still_holding(notice: Notice, now: float) -> Notice:
    text = f"The silence has ended, and this still holds. When it began, at {notice.when}: {notice.text}"
    return msgspec.structs.replace(notice, time=now, text=text)
