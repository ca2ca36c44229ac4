"""Options that several commands share, and how their values are read."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeVar

import click

from mcpsight import settings
from mcpsight.privacy import printable

Command = TypeVar("Command", bound=Callable[..., Any])

RECORDING = (
    "tags",
    "capture",
    "output",
    "unflagged_errors",
    "large_reply",
    "loop_count",
    "loop_window",
    "hung_after",
    "chain_gap",
)
ALERTS = ("alert_window", "alert_error_rate", "alert_p95", "alert_min_calls")


class Problem(click.ClickException):
    """One line that names the cause and the next step."""

    exit_code = 2

    def __init__(self, message: object) -> None:
        super().__init__(printable(str(message)))


def setting_options(*names: str) -> Callable[[Command], Command]:
    """Adds `--home`, and a flag for each setting named."""

    def add(command: Command) -> Command:
        for name in reversed(names):
            option = settings.OPTIONS[name]
            command = click.option("--" + name.replace("_", "-"), metavar=option.metavar, help=option.help)(command)
        about_home = "The folder for recordings and config.toml. Default: ~/.mcpsight."
        return click.option("--home", metavar="FOLDER", help=about_home)(command)

    return add


def load_settings(flags: dict[str, Any], complain: settings.Complain = settings.refuse) -> settings.Settings:
    try:
        return settings.load(flags, complain)
    except settings.SettingsError as error:
        raise Problem(error) from None


def require_mcp_2(command: str) -> None:
    from importlib.metadata import version

    if find_spec("mcp") and (installed := version("mcp")).startswith("1."):
        raise Problem(
            f"`mcpsight {command}` needs mcp 2.x, and this environment has {installed}. "
            "Install mcpsight in an environment of its own for that; wrap, report and instrument() work here."
        )
