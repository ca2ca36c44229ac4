"""`watch`: puts together the sinks that the settings ask for."""

import gc
import os
import signal
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Any

import click

from mcpsight.cli.listen import listen
from mcpsight.cli.options import ALERTS, Problem, load_settings, require_extra, setting_options
from mcpsight.privacy import printable
from mcpsight.settings import OPTIONS, Settings, SettingsError
from mcpsight.signals import on_signals

if TYPE_CHECKING:
    from mcpsight.watch.alerts.notices import Notice
    from mcpsight.watch.alerts.outbox import Channel
    from mcpsight.watch.base import Sink, Worker

_SINKS = [name for name in OPTIONS if name.startswith(("slack", "smtp", "email", "otlp", "diagnosis"))]
_REPEAT_A_COMPLAINT_AFTER = 600
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_complained: dict[str, float] = {}


@click.command()
@click.option("--test", is_flag=True, help="Send a trial message to Slack and by email, and exit.")
@click.option("--diagnosis-preview", is_flag=True, help="Print what would be sent about the newest finding, and exit.")
@click.option("--import", "importing", is_flag=True, help="Also keep importing the clients' transcripts.")
@click.option("--metrics-port", type=click.IntRange(1, 65535), metavar="PORT", help="Serve /metrics on 127.0.0.1.")
@setting_options(*_SINKS, *ALERTS, "chain_gap", "keep")
def watch(test: bool, diagnosis_preview: bool, importing: bool, metrics_port: int | None, **options: Any) -> None:
    """Follow the recordings, and tell you when something is wrong.

    Incidents are printed, and the newest failed chains go to chains/ in the home folder. All else is off until set.
    """
    began = time.time()
    settings = load_settings(options)
    try:
        if test:
            _send_trial(_channels(settings))
        elif diagnosis_preview:
            _preview(settings)
        else:
            _watch(settings, began, metrics_port, importing)
    except SettingsError as error:
        raise Problem(error) from None


def _watch(settings: Settings, began: float, metrics_port: int | None, importing: bool) -> None:
    from mcpsight.log.home import locked
    from mcpsight.watch.base import Reader, shared_readers
    from mcpsight.watch.pruning import Pruning
    from mcpsight.watch.runner import run

    stop = threading.Event()
    on_signals([signal.SIGINT, signal.SIGTERM], lambda _: stop.set())
    with ExitStack() as held:
        try:
            held.enter_context(locked(settings.home, "watch/lock", wait=False))
        except BlockingIOError:
            raise Problem(f"another `mcpsight watch` is following {settings.home}. Stop that one first.") from None
        except OSError as error:
            raise Problem(f"cannot write to {settings.home}: {error.strerror}. Name another with --home.") from None
        incidents, outboxes = _alerts(settings, began)
        sinks = [incidents, *_local(settings, metrics_port)]
        workers: list[Worker] = [*shared_readers(sinks), *outboxes, *map(Reader, _exports(settings, began))]
        workers += [Pruning(settings, settings.keep)] if settings.keep else []
        if importing:
            from mcpsight.importers.following import KeepImporting

            workers.append(KeepImporting(settings, _complain))
        names = ", ".join(worker.name for worker in workers)
        click.echo(printable(f"Watching {settings.logs} for: {names}. Ctrl-C ends it."), err=True)
        # Events hold no cycles, so searching them for some only slows catching up.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        run(workers, stop, _complain)


def _complain(problem: str) -> None:
    if time.monotonic() >= _complained.get(problem, 0):
        _complained[problem] = time.monotonic() + _REPEAT_A_COMPLAINT_AFTER
        with suppress(OSError):
            click.echo(f"mcpsight: {printable(problem)}", err=True)


def _channels(settings: Settings) -> list["Channel"]:
    from mcpsight.watch.alerts.slack import Slack

    channels: list[Channel] = [Slack(settings.slack_webhook)] if settings.slack_webhook else []
    if settings.smtp_url and settings.email_to:
        from mcpsight.watch.alerts.mail import Mail

        channels.append(Mail(settings.smtp_url, settings.email_to))
    elif settings.smtp_url or settings.email_to:
        raise Problem("email needs both smtp_url and email_to. Set the other, or neither.")
    return channels


def _alerts(settings: Settings, began: float) -> tuple["Sink[Any]", Sequence["Worker"]]:
    from mcpsight.watch.alerts.incidents import Incidents
    from mcpsight.watch.alerts.outbox import Outbox

    outboxes = [Outbox(settings.home, channel, _complain) for channel in _channels(settings)]

    def tell(notices: list["Notice"]) -> None:
        for outbox in outboxes:
            outbox.put(notices)
        for notice in notices:
            subject, body = notice.message(socket.gethostname())
            with suppress(OSError):  # A closed terminal must not end the alerts.
                click.echo("\n    ".join([subject, *body.splitlines()]))

    return Incidents(settings, began, tell, _complain), outboxes


def _exports(settings: Settings, began: float) -> list["Sink[Any]"]:
    from mcpsight.watch.diagnosis.model import Model
    from mcpsight.watch.diagnosis.sink import Diagnoses
    from mcpsight.watch.otlp.endpoint import endpoints

    sinks: list[Sink[Any]] = []
    for kind, endpoint in endpoints(settings.otlp_endpoint, os.environ).items():
        require_extra("otlp", "opentelemetry.proto", "An OTLP endpoint is set, and export")
        from mcpsight.watch.otlp.export import Export

        sinks.append(Export(settings, kind, endpoint, began, os.environ, _complain))
    if settings.diagnosis_url or settings.diagnosis_model:
        sinks.append(Diagnoses(settings, Model(settings, os.environ), began, _complain))
    return sinks


def _local(settings: Settings, metrics_port: int | None) -> list["Sink[Any]"]:
    from mcpsight.watch.chain_files import ChainFiles
    from mcpsight.watch.file_metrics import FileMetrics

    sinks: list[Sink[Any]] = [ChainFiles(settings, _complain)]
    if metrics_port:
        sinks.append(metrics := FileMetrics(settings, _complain))
        metrics.serve(listen("--metrics-port", f"127.0.0.1:{metrics_port}"))
    return sinks


def _send_trial(channels: list["Channel"]) -> None:
    from mcpsight.watch.alerts.notices import Message
    from mcpsight.watch.delivery import UndeliveredError

    if not channels:
        raise Problem("there is nowhere to send it. Set slack_webhook, or smtp_url and email_to, in config.toml.")
    failed = False
    for channel in channels:
        try:
            channel.send(Message("Test message", f"mcpsight watch on {socket.gethostname()} can reach you here."))
            click.echo(f"{channel.name}: sent")
        except UndeliveredError as failure:
            failed = True
            click.echo(f"{channel.name}: failed: {failure}.", err=True)
    raise SystemExit(failed)


def _preview(settings: Settings) -> None:
    from mcpsight.log.follow import Follower
    from mcpsight.model.assembly import Assembler
    from mcpsight.watch.diagnosis.model import capped
    from mcpsight.watch.diagnosis.question import Questions

    questions, follower, request = Questions(settings.diagnosis_model or "MODEL"), Follower(settings.logs, {}), None
    assembler = Assembler()
    while (batch := follower.read()) is not None:
        for entry in batch:
            request = questions.see(entry, assembler.see(*entry)) or request
    if request is None:
        raise Problem(f"{settings.home} has no finding above info. `mcpsight demo` records some.")
    click.echo(capped(request))


COMMANDS = [watch]
