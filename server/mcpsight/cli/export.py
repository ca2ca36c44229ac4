"""`export`, which writes files for programs that a team already runs."""

import re
from pathlib import Path
from typing import Any

import click

from mcpsight.cli.options import ALERTS, Problem, load_settings, setting_options
from mcpsight.privacy import printable
from mcpsight.wording import counted


def _url(_context: click.Context, _option: click.Parameter, value: str) -> str:
    if re.match(r"\w+://[^/]*@", value):
        raise click.BadParameter("must hold no login, since it is written to files. See docs/existing-grafana.md.")
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", value.strip(), re.ASCII | re.IGNORECASE):
        raise click.BadParameter("must be an address with no query, such as https://grafana.example.org.")
    return value.strip()


def _uid(_context: click.Context, _option: click.Parameter, value: str) -> str:
    if not re.fullmatch(r"[\w-]{1,40}", value, re.ASCII):
        raise click.BadParameter(
            "must be the datasource's uid, not its name. It ends the address of its settings page."
        )
    return value


def _image(_context: click.Context, _option: click.Parameter, value: str) -> str:
    if not re.fullmatch(r"[\w./:@-]+", value, re.ASCII):
        raise click.BadParameter("must be an image's name, such as registry.example.org/mcpsight:latest.")
    return value


@click.group()
def export() -> None:
    """Write files for a Grafana and Loki that you already have."""


@export.command(context_settings={"show_default": True})
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--loki-uid", default="loki", metavar="UID", callback=_uid, help="Your Loki datasource in Grafana.")
@click.option("--loki-url", default="http://loki:3100", metavar="URL", callback=_url, help="Your Loki's address.")
@click.option(
    "--grafana-url",
    default="http://localhost:3000",
    metavar="URL",
    callback=_url,
    help="Where the links in Alertmanager's messages lead.",
)
@click.option(
    "--image",
    default="registry.example.org/mcpsight:latest",
    metavar="NAME",
    callback=_image,
    help="Your build of server/Dockerfile, for the manifest that runs watch.",
)
@click.option("--force", is_flag=True, help="Replace files that differ.")
@setting_options(*ALERTS)
def grafana(
    folder: Path, loki_uid: str, loki_url: str, grafana_url: str, image: str, force: bool, **options: Any
) -> None:
    """Write dashboards, alert rules, shippers' configs and manifests to DIR. The limits are those of your settings."""
    from mcpsight.stack.alerts.files import LOKI_INTERVAL_SECONDS
    from mcpsight.stack.export import Destination, files

    settings = load_settings(options)
    if settings.alert_window < LOKI_INTERVAL_SECONDS:
        raise Problem("alert_window must be 1m or more, or calls would fall between two checks.")
    destination = Destination(grafana_url, loki_url, loki_uid, image)
    contents = {folder.expanduser() / name: text.encode() for name, text in files(settings, destination).items()}
    try:
        differing = [path for path, content in contents.items() if path.exists() and path.read_bytes() != content]
        if differing and not force:
            more = f" and {counted(len(differing) - 1, 'other file')}" if differing[1:] else ""
            raise Problem(f"nothing was written, since {differing[0]}{more} would be replaced. To allow that: --force")
        for path, content in contents.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            click.echo(printable(str(path)))
    except OSError as error:
        raise Problem(f"cannot write {error.filename}: {error.strerror}. Name another folder.") from None
    click.echo(
        f"Wrote {counted(len(contents), 'file')}, for the datasource {loki_uid}, Loki at {loki_url} and Grafana at "
        f"{grafana_url}. docs/existing-grafana.md says where each goes.",
        err=True,
    )


COMMANDS = [export]
