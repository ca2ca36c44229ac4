"""The stack's commands. Their defaults are the paths and addresses inside docker-compose.yml."""

import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from http.server import ThreadingHTTPServer
from pathlib import Path

import click

from mcpsight.backends.api import LoginError, Service, ServiceError
from mcpsight.backends.loki import Loki
from mcpsight.log.files import ReadError
from mcpsight.privacy import printable
from mcpsight.settings import SettingsError
from mcpsight.stack import prepare, verify, verify_grafana
from mcpsight.stack.alert_sink import AlertSink
from mcpsight.stack.audit import service
from mcpsight.stack.audit.remote import RemoteLedger
from mcpsight.stack.prometheus import Prometheus


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (ServiceError, SettingsError, ReadError, OSError) as error:
            raise click.ClickException(printable(str(error))) from None


def _address(_context: click.Context, _option: click.Parameter, value: str) -> tuple[str, int]:
    match = re.fullmatch(r"(.+):(\d{1,5})", value)
    if not match or int(match[2]) > 65535:
        raise click.BadParameter("must be HOST:PORT, such as 127.0.0.1:8080.")
    return match[1], int(match[2])


_PATH = click.Path(path_type=Path)
_listen = click.option("--listen", required=True, metavar="HOST:PORT", callback=_address)
_logs = click.option("--logs", type=_PATH, default="/var/log/mcpsight", help="Promtail's view of the logs.")
_loki = click.option("--loki", metavar="URL", default="http://loki:3100")
_promtail = click.option("--promtail", metavar="URL", default="http://promtail:9080")
_prometheus = click.option("--prometheus", metavar="URL", default="http://prometheus:9090")
_every = click.option("--every", type=click.FloatRange(0, min_open=True), default=60, metavar="SECONDS")


@click.group(cls=_Commands, context_settings={"show_default": True})
def main() -> None:
    """Tools for mcpsight's Docker Compose stack. See docs/stack.md."""


@main.command()
@click.option("--thresholds", type=_PATH, default="grafana/thresholds.toml")
def rules(thresholds: Path) -> None:
    """Check the thresholds file. The evaluator reads it by itself."""
    click.echo(f"{thresholds} is {verify.thresholds(thresholds)}. A change needs no further step.", err=True)


@main.command("verify")
@click.option("--slack", is_flag=True, help="Also send a test message to each Slack channel.")
@click.option("--wait", type=click.IntRange(0), default=0, metavar="SECONDS", help="Retry for this long.")
@_logs
@_loki
@_promtail
@_prometheus
@click.option("--evaluator", metavar="URL", default="http://evaluator:9082")
@click.option("--grafana", metavar="URL", default="http://grafana:3000")
@click.option("--grafana-files", type=_PATH, default="grafana")
@click.option("--password-file", type=_PATH, default="/secrets/admin_password")
def verify_command(
    slack: bool,
    wait: int,
    logs: Path,
    loki: str,
    promtail: str,
    prometheus: str,
    evaluator: str,
    grafana: str,
    grafana_files: Path,
    password_file: Path,
) -> None:
    """Check every link from the files to Slack. Exit 1 if one is broken."""
    deadline = time.monotonic() + wait

    @cache
    def log_in() -> Service:
        return verify_grafana.connect(grafana, os.environ.get("GRAFANA_ADMIN_PASSWORD", ""), password_file)

    def results() -> Iterator[bool]:
        yield _report("files", lambda: verify.files(logs), deadline)
        yield _report("promtail", lambda: verify.ready(Service("promtail", promtail)), deadline)
        yield _report("loki", lambda: verify.ready(Loki(loki)), deadline) and _report(
            "counts", verify.Counts(logs, Loki(loki)), deadline
        )
        yield _report("prometheus", lambda: verify.targets(Service("prometheus", prometheus)), deadline)
        yield _report("thresholds", lambda: verify.thresholds(grafana_files / "thresholds.toml"), deadline=0)
        yield _report("evaluator", lambda: verify.evaluator(Service("evaluator", evaluator)), deadline)
        if not _report("grafana", lambda: f"logged in at {log_in().url}", deadline):
            yield False
            return
        yield _report("datasources", lambda: verify_grafana.datasources(log_in(), grafana_files), deadline)
        yield _report("dashboards", lambda: verify_grafana.dashboards(log_in(), grafana_files), deadline)
        yield _report("rules", lambda: verify_grafana.rules(log_in()), deadline)
        if slack:  # Never retried: each try is a message.
            yield _report("slack", lambda: verify_grafana.slack(log_in(), grafana_files), deadline=0)

    raise SystemExit(0 if all(list(results())) else 1)


def _report(link: str, check: Callable[[], str], deadline: float) -> bool:
    while True:
        try:
            passed, found = True, check()
        except LoginError as error:  # Grafana locks the account after five wrong passwords.
            passed, found, deadline = False, str(error), 0
        except (ServiceError, SettingsError, ReadError) as error:
            passed, found = False, str(error)
        except (LookupError, TypeError) as error:
            passed, found = False, f"An answer or file has an unknown form ({error!r}). Check the versions."
        if passed or time.monotonic() >= deadline:
            text = ("\n" + " " * 20).join(map(printable, found.split("\n")))
            click.echo(f"{'ok' if passed else 'BROKEN':8}{link:12}{text}")
            return passed
        time.sleep(2)


@main.command(hidden=True)
@click.option("--home", type=_PATH, required=True)
@click.option("--owner-of", type=_PATH, required=True, help="A file that belongs to the home's user.")
@click.option("--secrets", type=_PATH, help="The folder for Grafana's secrets.")
@click.option("--configs", type=_PATH, help="The folder of the files that containers must be able to read.")
def init(home: Path, owner_of: Path, secrets: Path | None, configs: Path | None) -> None:
    """Prepare the home folder, the config files and Grafana's secrets."""
    notes = list(prepare.hand_over_home(home, owner_of))
    if configs:
        notes += prepare.make_readable(configs)
    if secrets:
        notes += prepare.write_secrets(secrets, os.environ.get("GRAFANA_ADMIN_PASSWORD", ""))
    for note in notes:
        click.echo(note, err=True)


@main.command("alert-sink", hidden=True)
@_listen
def alert_sink(listen: tuple[str, int]) -> None:
    """Print what would go to Slack."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ThreadingHTTPServer(listen, AlertSink) as server:
        server.serve_forever()


@main.command(hidden=True)
@_listen
@_logs
@_loki
@_promtail
@_prometheus
@_every
def audit(listen: tuple[str, int], logs: Path, loki: str, promtail: str, prometheus: str, every: float) -> None:
    """Keep Loki equal to the files, and the roll-ups equal to Loki."""
    shipper = service.Shipper(logs, Service("promtail", promtail), every)
    service.run_central(shipper, Loki(loki), Prometheus(prometheus), listen)


@main.command("audit-host", hidden=True)
@click.option("--host", envvar="MCPSIGHT_HOST", required=True, help="This host's name in the gateway's list.")
@_logs
@_loki
@_promtail
@_every
def audit_host(host: str, logs: Path, loki: str, promtail: str, every: float) -> None:
    """Keep the central Loki equal to a further host's files."""
    shipper = service.Shipper(logs, Service("promtail", promtail), every)
    service.run(shipper, host, RemoteLedger(Service("loki", loki)))


if __name__ == "__main__":
    main()
