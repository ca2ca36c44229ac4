"""`watch`: its options, its trial message, and the loop that waits for a signal or an edit of the settings."""

import gc
import signal
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from mcpsight.cli.listen import listen
from mcpsight.cli.options import ALERTS, Problem, setting_options
from mcpsight.privacy import printable
from mcpsight.setting_values import parse_url
from mcpsight.settings import OPTIONS, Settings, SettingsError, load
from mcpsight.signals import on_signals

if TYPE_CHECKING:
    from mcpsight.watch.alerts.notices import Notice
    from mcpsight.watch.config_file import ConfigFile
    from mcpsight.watch.loki.source import LokiSource
    from mcpsight.watch.service import Watch

_SINKS = [name for name in OPTIONS if name.startswith(("slack", "smtp", "email", "otlp", "diagnosis"))]
_REPEAT_A_COMPLAINT_AFTER = 600
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_LOOK_AT_CONFIG_EVERY = 1.0
_complained: dict[str, float] = {}


def _loki_option(name: str, metavar: str, about: str, **more: Any) -> Callable[[Any], Any]:
    variable = "MCPSIGHT_LOKI_" + name.upper().replace("-", "_")
    return click.option(f"--loki-{name}", metavar=metavar, envvar=variable, help=about, **more)


@click.command()
@click.option("--test", is_flag=True, help="Send a trial message to every channel, and exit.")
@click.option("--config", type=Path, metavar="FILE", help="Read this in place of the home's config.toml.")
@click.option("--probe", "probes", multiple=True, metavar="SERVER=URL", help="Check a server as a client would.")
@click.option("--import", "importing", is_flag=True, help="Also keep importing the clients' transcripts.")
@click.option("--loki", metavar="URL", envvar="MCPSIGHT_LOKI_URL", help="Judge what is in Loki, in place of the files.")
@_loki_option("selector", "LOGQL", 'The streams that hold the events. Default: {job="mcp_debug"}.')
@_loki_option("tenant", "ID", "Sent as X-Scope-OrgID.")
@_loki_option("user", "NAME", "For basic auth. The password comes from MCPSIGHT_LOKI_PASSWORD, or a file.")
@_loki_option("password-file", "FILE", "Holds that password.", type=Path)
@click.option("--listen", "address", metavar="HOST:PORT", help="Serve /metrics, with the alerts as gauges.")
@click.option("--metrics-port", type=click.IntRange(1, 65535), metavar="PORT", help="The same, on 127.0.0.1.")
@click.option("--diagnosis-preview", is_flag=True, help="Print what would be sent about the newest finding, and exit.")
@click.option("--notify", multiple=True, metavar="URL", help=OPTIONS["notify"].help)
@setting_options(*_SINKS, *ALERTS, "chain_gap", "keep")
def watch(
    test: bool,
    diagnosis_preview: bool,
    config: Path | None,
    probes: tuple[str, ...],
    importing: bool,
    address: str | None,
    metrics_port: int | None,
    **options: Any,
) -> None:
    """Follow the recordings, and tell you when something is wrong.

    Alerts are printed, and the newest failed chains go to chains/ in the home folder. All else is off until set.
    """
    began = time.time()
    options["notify"] = " ".join(options["notify"]) or None
    about_loki = {name: options.pop(name) for name in list(options) if name.startswith("loki")}
    read_settings = partial(_settings, options, config, probes)
    if address and metrics_port:
        raise Problem("--listen and --metrics-port both name the address of /metrics. Give one.")
    try:
        settings = read_settings()
        if test:
            _send_trial(settings)
        elif diagnosis_preview:
            _preview(settings)
        else:
            from mcpsight.watch.config_file import ConfigFile

            source, edits = _source(**about_loki), ConfigFile(config or settings.home / "config.toml")
            with ExitStack() as held:
                stop = _alone_in(settings.home, held)
                watching = _start(settings, began, source, _listener(address, metrics_port), importing)
                held.callback(watching.stop)
                while not stop.wait(_LOOK_AT_CONFIG_EVERY):
                    _apply_edit(watching, edits, read_settings)
    except SettingsError as error:
        raise Problem(error) from None


def _settings(flags: dict[str, Any], config: Path | None, probes: tuple[str, ...]) -> Settings:
    if config and not config.is_file():
        raise SettingsError(f"{config} is not a file. Check --config.")
    settings = load(flags, config=config)
    by_server = dict(settings.by_server)
    for server, _, url in (probe.partition("=") for probe in probes):
        try:
            if not server or "://" in server:
                raise ValueError
            by_server[server] = {"probe": parse_url(url), **by_server.get(server, {})}
        except ValueError:
            raise SettingsError("--probe must be SERVER=URL, such as shop=http://localhost:8000/mcp.") from None
    return msgspec.structs.replace(settings, by_server=by_server)


def _source(
    loki: str | None,
    loki_selector: str | None,
    loki_tenant: str | None,
    loki_user: str | None,
    loki_password_file: Path | None,
) -> "LokiSource | None":
    if loki is None:
        if loki_selector or loki_tenant or loki_user or loki_password_file:
            raise Problem("the --loki-… options need Loki's address. Add --loki URL.")
        return None
    from mcpsight.watch.loki.source import source

    return source(loki, loki_selector, loki_tenant, loki_user, loki_password_file)


def _listener(address: str | None, port: int | None) -> socket.socket | None:
    if address:
        return listen("--listen", address)
    return listen("--metrics-port", f"127.0.0.1:{port}") if port else None


def _alone_in(home: Path, held: ExitStack) -> threading.Event:
    """Takes the home's lock. Returns the event that a signal sets."""
    from mcpsight.log.home import locked

    stop = threading.Event()
    on_signals([signal.SIGINT, signal.SIGTERM], lambda _: stop.set())
    try:
        held.enter_context(locked(home, "watch/lock", wait=False))
    except BlockingIOError:
        raise Problem(f"another `mcpsight watch` is following {home}. Stop that one first.") from None
    except OSError as error:
        raise Problem(f"cannot write to {home}: {error.strerror}. Name another with --home.") from None
    return stop


def _start(
    settings: Settings, began: float, source: "LokiSource | None", listener: socket.socket | None, importing: bool
) -> "Watch":
    from mcpsight.watch.service import Watch

    # As a service, its output goes to a log pipeline, which takes each line for a record.
    show = partial(_show, separator=" | " if source else "\n    ")
    watching = Watch(settings, began, show, _complain, source, listener)
    if importing:
        from mcpsight.importers.following import KeepImporting

        watching.jobs.append(KeepImporting(settings, _complain))
    where = f"{source.selector} at {source.loki.url}" if source else settings.logs
    names = ", ".join(job.name for job in watching.jobs)
    click.echo(printable(f"Watching {where}. Running: {names}. Ctrl-C ends it."), err=True)
    # Events hold no cycles, so searching them for some only slows catching up.
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    watching.start()
    return watching


def _apply_edit(watching: "Watch", edits: "ConfigFile", read_settings: Callable[[], Settings]) -> None:
    if not edits.has_changed():
        return
    try:
        watching.configure(read_settings())
    except SettingsError as error:
        _say(f"{error} The earlier settings stay in force.")
        watching.refuse_settings()
    else:
        _say(f"{edits.path} has changed. Its limits, channels and probes are now in force.")


def _show(notice: "Notice", separator: str) -> None:
    subject, body = notice.message(socket.gethostname())
    with suppress(OSError):  # A closed terminal must not end the alerts.
        click.echo(separator.join([subject, *body.splitlines()]))


def _say(text: str) -> None:
    with suppress(OSError):
        click.echo(f"mcpsight: {printable(text)}", err=True)


def _complain(problem: str) -> None:
    now = time.monotonic()
    if now >= _complained.get(problem, 0):
        for old in [text for text, until in _complained.copy().items() if until <= now]:
            _complained.pop(old, None)
        _complained[problem] = now + _REPEAT_A_COMPLAINT_AFTER
        _say(problem)


def _send_trial(settings: Settings) -> None:
    from mcpsight.watch.alerts.notices import Notice, NoticeText
    from mcpsight.watch.channels.routes import Routes
    from mcpsight.watch.delivery import UndeliveredError

    if not (routes := list(Routes(settings))):
        raise Problem(
            "there is nowhere to send it. Set slack_webhook, notify, or smtp_url and email_to, in config.toml."
        )
    message = NoticeText("Test message", f"mcpsight watch on {socket.gethostname()} can reach you here.")
    failed = False
    for route in routes:
        try:
            route.channel.send(message, Notice(time.time(), message.subject, "info", "", None, message.body))
            click.echo(printable(f"{route.name}: sent"))
        except UndeliveredError as failure:
            failed = True
            click.echo(printable(f"{route.name}: failed: {failure}."), err=True)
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
