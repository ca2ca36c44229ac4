"""Appends a `diagnosis` event for each new finding, within an hourly cap."""

from collections.abc import Iterator
from http import HTTPStatus
from typing import Any

import msgspec

from mcpsight.events import FORMAT, AboutCall, DiagnosisEvent, FindingEvent, Moment
from mcpsight.log.append import Appender
from mcpsight.settings import Settings
from mcpsight.watch.base import Progress, Seen, Sink
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.diagnosis.model import KEY_VARIABLE, Model
from mcpsight.watch.diagnosis.question import Questions
from mcpsight.watch.state import Complain

_HOUR = 3600
_MOST_TRIES = 3
_ADVICE: dict[int | None, str] = {
    HTTPStatus.UNAUTHORIZED: f"; check {KEY_VARIABLE}",
    HTTPStatus.FORBIDDEN: f"; check {KEY_VARIABLE}",
    HTTPStatus.NOT_FOUND: "; check diagnosis_url and diagnosis_model",
}


class _Asked(AboutCall, tag="anomaly", kw_only=True):
    """What a diagnosis repeats of its finding. The kind may be a newer version's."""

    anomaly: Any

    @classmethod
    def of(cls, finding: FindingEvent) -> "_Asked":
        return cls(**{name: getattr(finding, name) for name in cls.__struct_fields__})


class _Question(msgspec.Struct):
    time: float
    finding: _Asked
    request: str
    tries: int = 0


class _State(Progress):
    began: float = 0
    waiting: list[_Question] = msgspec.field(default_factory=list)
    asked: list[float] = msgspec.field(default_factory=list)


class Diagnoses(Sink[_State]):
    name = "diagnosis"

    def __init__(self, settings: Settings, model: Model, began: float, complain: Complain) -> None:
        super().__init__(settings, _State(since=began - _HOUR, began=began), complain)
        self._model = model
        self._questions = Questions(model.name)

    def recalls_from(self, now: float) -> float:
        return now - _HOUR

    def recall(self, events: Iterator[Seen], now: float) -> None:
        for entry, seen in events:
            self._questions.see(entry, seen)

    def take(self, events: Iterator[Seen], now: float) -> None:
        for entry, seen in events:
            request = self._questions.see(entry, seen)
            if request and isinstance(entry.event, FindingEvent) and entry.time >= max(self.state.began, now - _HOUR):
                self.state.waiting.append(_Question(entry.time, _Asked.of(entry.event), request))
        del self.state.waiting[: -self.settings.diagnosis_per_hour - 1]

    def deliver(self, now: float) -> bool:
        state = self.state
        state.asked = [time for time in state.asked if 0 <= now - time < _HOUR]
        if not state.waiting:
            return False
        question = state.waiting.pop(0)
        if len(state.asked) >= self.settings.diagnosis_per_hour:
            self.complain("diagnosis: diagnosis_per_hour is used up, so some findings get none.")
        elif now - question.time < _HOUR:
            state.asked.append(now)
            self.save()  # So that not even restarts can pass the cap.
            try:
                self._record(question.finding, self._model.ask(question.request))
            except UndeliveredError as failure:
                question.tries += 1
                passing = failure.status == HTTPStatus.TOO_MANY_REQUESTS or (failure.status or 0) >= 500
                if passing and question.tries < _MOST_TRIES:
                    state.waiting.insert(0, question)
                    raise
                self.complain(f"diagnosis: a finding gets none, since {failure}{_ADVICE.get(failure.status, '')}.")
        self.save()
        return True

    def _record(self, finding: _Asked, summary: str) -> None:
        ids: dict[str, Any] = {name: getattr(finding, name) for name in AboutCall.__struct_fields__}
        about: dict[str, Any] = {
            "model": self._model.name,
            "anomaly": finding.anomaly,
            "finding_timestamp": finding.timestamp,
        }
        ids.update(v=FORMAT, timestamp=Moment.now().timestamp)
        event = DiagnosisEvent(**ids, **about, summary=summary)
        Appender(self.settings.home, finding.server, self.complain).append([event])
