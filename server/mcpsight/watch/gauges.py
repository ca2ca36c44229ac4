"""The evaluator's verdicts as Prometheus gauges, for short rules in Grafana.

Grafana takes a changed label for a new alert, so an alert keeps the labels with which it began.
"""

from collections.abc import Iterable, Iterator
from typing import get_args

import msgspec
from prometheus_client import Metric

from mcpsight.privacy import printable
from mcpsight.rules.alert import Alert
from mcpsight.settings import Settings
from mcpsight.watch.base import Blindness, ReaderStatus
from mcpsight.watch.state import Complain, StateFile

# A rule looks back over an hour or more, so that a dead evaluator resolves nothing. Only a zero ends it sooner.
_ZERO_FOR = 2 * 3600
_MOST_ENDED = 2000
_LONGEST_SUMMARY = 700

Labels = dict[str, str]
Samples = list[tuple[Labels, float]]


class _Series(msgspec.Struct):
    key: str
    labels: Labels
    ended: float | None = None


class _State(msgspec.Struct):
    series: list[_Series] = []


def _labels(alert: Alert) -> Labels:
    known = alert.labels | {"rule": alert.rule, "summary": alert.summary, "trace": alert.trace_link or ""}
    return {name: printable(value)[:_LONGEST_SUMMARY] for name, value in known.items() if value}


class Gauges:
    def __init__(self, settings: Settings, status: ReaderStatus, complain: Complain) -> None:
        self.settings, self._status = settings, status
        self.config_is_ok = True
        self._file = StateFile(settings.home, "gauges", _State(), complain)
        self._alerts: Samples = []
        self._servers: list[str] = []

    def update(self, firing: Iterable[Alert], servers: Iterable[str], now: float) -> None:
        state, alerts = self._file.value, {alert.key: alert for alert in firing}
        known = {series.key: series for series in state.series if series.ended is None}
        holding = [known.pop(key) if key in known else _Series(key, _labels(alerts[key])) for key in alerts]
        ended = [series for series in state.series if series.ended is not None and now - series.ended < _ZERO_FOR]
        ended += [_Series(series.key, series.labels, now) for series in known.values()]
        state.series = ended[-_MOST_ENDED:] + holding
        self._file.save()  # Before it is served: a series that a restart forgot would never get its zero.
        # Prometheus refuses a series that comes twice, as when an alert returns with the same words.
        samples = {
            frozenset(series.labels.items()): (series.labels, alerts[series.key].value if series.ended is None else 0)
            for series in state.series
        }
        self._alerts, self._servers = list(samples.values()), sorted(servers)

    def collect(self) -> Iterator[Metric]:
        status, settings = self._status, self.settings
        yield _family("mcpsight_alert", "An alert's figure while it holds, and 0 after it.", self._alerts)
        yield _family("mcpsight_evaluator_knows", "1 if the verdicts are up to date.", [({}, status.blind is None)])
        reasons: Samples = [({"reason": reason}, status.blind == reason) for reason in get_args(Blindness)]
        yield _family("mcpsight_evaluator_blind", "Why the verdicts are not up to date.", reasons)
        judged: Samples = [({}, status.judged)] if status.judged else []
        yield _family("mcpsight_evaluator_judged_timestamp_seconds", "Up to when all has been judged.", judged)
        yield _family("mcpsight_evaluator_config_ok", "0 if the last edit was refused.", [({}, self.config_is_ok)])
        if status.lines_read is not None:
            lines = Metric("mcpsight_evaluator_lines_read", "Lines fetched from Loki, repeats included.", "counter")
            lines.add_sample(f"{lines.name}_total", {}, status.lines_read)
            yield lines
        yield _family("mcpsight_slo", "The share of calls that must not fail by the server's fault.", self._slos())
        viewer: Samples = [({"url": settings.trace_url}, 1)] if settings.trace_url else []
        yield _family("mcpsight_trace_url", "The link to the trace viewer.", viewer)

    def _slos(self) -> Samples:
        settings = self.settings
        own = [scope for scope, table in settings.overrides.items() if "slo" in table]
        found: Samples = []
        for server in sorted({*self._servers, *(server for server, _ in own if server)}):
            for tool in {None, *(tool for whose, tool in own if whose in (server, None))}:
                if slo := settings.for_tool(server, tool).slo:
                    found.append(({"server": server} | ({"tool_name": tool} if tool else {}), slo))
        return found


def _family(name: str, about: str, samples: Samples) -> Metric:
    family = Metric(name, about, "gauge")
    for labels, value in samples:
        family.add_sample(name, labels, float(value))
    return family
