"""Puts together the jobs that the settings ask for, and applies new settings while they run."""

import os
import socket
import threading
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from prometheus_client import CollectorRegistry

from mcpsight.events import Event
from mcpsight.settings import Settings, SettingsError
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.base import Job, Reader, Sink, shared_readers
from mcpsight.watch.chain_files import ChainFiles
from mcpsight.watch.channels.dispatch import Dispatcher
from mcpsight.watch.channels.outbox import Outbox
from mcpsight.watch.channels.routes import Routes
from mcpsight.watch.diagnosis.model import Model
from mcpsight.watch.diagnosis.sink import Diagnoses
from mcpsight.watch.file_metrics import FileMetrics
from mcpsight.watch.gauges import Gauges
from mcpsight.watch.metrics_server import serve
from mcpsight.watch.otlp.endpoint import endpoints
from mcpsight.watch.probe.target import Target, targets
from mcpsight.watch.pruning import Pruning
from mcpsight.watch.runner import Runner
from mcpsight.watch.state import Complain

if TYPE_CHECKING:
    from mcpsight.watch.loki.reader import LokiReader
    from mcpsight.watch.loki.source import LokiSource


class Alerting:
    """Reads, judges, and passes the verdicts on. All of it runs on one thread, so the evaluator needs no lock."""

    def __init__(
        self, reader: "Reader | LokiReader", incidents: Incidents, dispatcher: Dispatcher, gauges: Gauges | None
    ) -> None:
        self.name = reader.name
        self.settings = incidents.settings
        """Another thread may replace them."""
        self._reader, self._incidents, self._dispatcher, self._gauges = reader, incidents, dispatcher, gauges
        self._second = 0

    def step(self, now: float) -> bool:
        if (settings := self.settings) is not self._incidents.settings:
            self._incidents.configure(settings)
        has_more = self._reader.step(now)
        # In the middle of a backlog, what holds is already out of date.
        if not has_more and self._reader.status.blind != "catching_up" and int(now) != self._second:
            self._second = int(now)
            self._dispatcher.release({alert.key for alert in self._incidents.firing()}, self.settings.alert_window)
            self.publish(now)
        return has_more

    def publish(self, now: float) -> None:
        if self._gauges:
            self._gauges.settings = self.settings
            self._gauges.update(self._incidents.firing(), self._incidents.servers(), now)

    def finish(self) -> None:
        self._reader.finish()


class Watch:
    """Raises SettingsError before anything has started."""

    def __init__(
        self,
        settings: Settings,
        began: float,
        show: Callable[[Notice], None],
        complain: Complain,
        loki: "LokiSource | None" = None,
        listener: socket.socket | None = None,
    ) -> None:
        self._settings, self._show, self._complain = settings, show, complain
        self._runner = Runner(complain)
        self._routes, self._targets = Routes(settings), targets(settings, os.environ)
        self._outboxes = {route.file: Outbox(settings.home, route, complain) for route in self._routes}
        self._routes_lock = threading.Lock()
        self._probes: dict[str, Job] = {}
        self._from_probes: Callable[[list[Event]], None] = lambda _: None
        exports = _exports(settings, began, complain)

        dispatcher = Dispatcher(settings.home, self._send, complain)
        incidents = Incidents(
            settings, began, dispatcher.tell, complain, name="loki-incidents" if loki else "incidents"
        )
        metrics = FileMetrics(settings, complain) if listener and not loki else None
        reader: Reader | LokiReader
        others: list[Reader] = []
        if loki:
            from mcpsight.watch.loki import reader as from_loki  # `requests` is slow to load.

            reader = from_loki.LokiReader(loki, incidents, dispatcher.tell)
            self._from_probes = reader.take_from_probe
        else:
            reader, *others = shared_readers([incidents, ChainFiles(settings, complain), *filter(None, [metrics])])
        self._gauges = Gauges(settings, reader.status, complain) if listener else None
        self._alerting = Alerting(reader, incidents, dispatcher, self._gauges)
        self._alerting.publish(began)
        self.jobs: list[Job] = [self._alerting, *others, *self._outboxes.values(), *map(Reader, exports)]
        self.jobs += [Pruning(settings, settings.keep, complain)] if settings.keep else []
        self.jobs += map(self._new_probe, self._targets)
        if listener and self._gauges:
            registry = metrics.metrics.registry if metrics else CollectorRegistry()
            registry.register(self._gauges)
            # Counting up through old files would look like a burst of calls.
            serve(listener, registry, settings, lambda: metrics is None or metrics.is_current)

    def start(self) -> None:
        self._runner.start(self.jobs)

    def stop(self) -> None:
        self._runner.stop()

    def configure(self, settings: Settings) -> None:
        """New limits, channels and probes. Raises SettingsError, and then changes nothing."""
        routes, wanted = Routes(settings), targets(settings, os.environ)
        self._alerting.settings = settings
        with self._routes_lock:
            self._routes = routes
            for route in routes:
                if route.file not in self._outboxes:
                    self._outboxes[route.file] = Outbox(settings.home, route, self._complain)
                    self._runner.start([self._outboxes[route.file]])
                self._outboxes[route.file].route = route
            unwanted = [self._outboxes.pop(file) for file in self._outboxes.keys() - {route.file for route in routes}]
        old_probes = [self._probes.pop(target.server) for target in self._targets if target not in wanted]
        self._runner.stop([*unwanted, *old_probes])
        self._runner.start([self._new_probe(target) for target in wanted if target not in self._targets])
        self._targets = wanted
        if self._gauges:
            self._gauges.config_is_ok = True

    def refuse_settings(self) -> None:
        if self._gauges:
            self._gauges.config_is_ok = False

    def _new_probe(self, target: Target) -> Job:
        from mcpsight.watch.probe.worker import Probe

        probe = self._probes[target.server] = Probe(self._settings.home, target, self._complain, self._from_probes)
        return probe

    def _send(self, notices: list[Notice]) -> None:
        with self._routes_lock:
            for route in self._routes:
                if its := [notice for notice in notices if route in self._routes.of(notice.server)]:
                    self._outboxes[route.file].put(its)
        for notice in notices:
            self._show(notice)


def _exports(settings: Settings, began: float, complain: Complain) -> list[Sink[Any]]:
    sinks: list[Sink[Any]] = []
    for kind, endpoint in endpoints(settings.otlp_endpoint, os.environ).items():
        if find_spec("opentelemetry") is None or find_spec("opentelemetry.proto") is None:
            raise SettingsError(
                "An OTLP endpoint is set, and export needs the [otlp] extra. "
                "In mcpsight's clone, run: pip install '.[otlp]'"
            )
        from mcpsight.watch.otlp.export import Export

        sinks.append(Export(settings, kind, endpoint, began, os.environ, complain))
    if settings.diagnosis_url or settings.diagnosis_model:
        sinks.append(Diagnoses(settings, Model(settings, os.environ), began, complain))
    return sinks
