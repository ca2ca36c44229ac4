"""Settings: a flag beats MCPSIGHT_<NAME>, which beats config.toml in the home folder."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from mcpsight.setting_values import (
    one_of,
    parse_age,
    parse_duration,
    parse_header_name,
    parse_headers,
    parse_key,
    parse_objective,
    parse_rate,
    parse_switch,
    parse_tags,
    parse_text,
    parse_texts,
    parse_trace_url,
    parse_url,
    whole_number,
)

Capture = Literal["shape", "arguments", "full"]
Output = Literal["file", "stdout", "stderr", "none"]
Complain = Callable[[str], None]

MAX_CONFIG_BYTES = 1024 * 1024


class SettingsError(ValueError):
    """A setting that cannot be used. The message names where it is and what would be right."""


class ToolSettings(msgspec.Struct, frozen=True):
    """The settings that can differ by server and tool. Durations are seconds."""

    capture: Capture = "shape"
    unflagged_errors: bool = True
    large_reply: int = 25_000
    """In tokens."""
    loop_count: int = 3
    loop_window: float = 60
    hung_after: float = 15
    alert_error_rate: float = 0.10
    alert_p95: float = 5
    alert_min_calls: int = 10
    slo: float | None = None


# (server, tool), where None stands for any.
Scope = tuple[str | None, str | None]


class Settings(msgspec.Struct, frozen=True):
    home: Path
    output: Output = "file"
    keep: float | None = None
    chain_gap: float = 30
    alert_window: float = 300
    slack_webhook: str | None = None
    smtp_url: str | None = None
    email_to: str | None = None
    notify: tuple[str, ...] = ()
    probe: str | None = None
    probe_headers: Mapping[str, str] = {}
    expect_up: bool | None = None
    user_header: str | None = None
    tenant_header: str | None = None
    """Header names are in lower case."""
    tags: Mapping[str, str] = {}
    metrics_public: bool = False
    hash_key: str | None = None
    trace_url: str | None = None
    otlp_endpoint: str | None = None
    diagnosis_url: str | None = None
    diagnosis_model: str | None = None
    diagnosis_timeout: float = 60
    diagnosis_per_hour: int = 20
    defaults: ToolSettings = ToolSettings()
    overrides: Mapping[Scope, Mapping[str, Any]] = {}
    by_server: Mapping[str, Mapping[str, Any]] = {}
    """What each [servers.NAME] table sets of BY_SERVER_OPTIONS."""

    def __repr__(self) -> str:
        # The sinks' URLs hold credentials.
        return f"Settings(home={str(self.home)!r})"

    @property
    def logs(self) -> Path:
        return self.home / "logs"

    @property
    def capture(self) -> Capture:
        return self.defaults.capture

    def for_server(self, server: str | None) -> "Settings":
        """With that server's own channels, probe, headers and tags in place of the general ones."""
        own = self.by_server.get(server or "")
        return msgspec.structs.replace(self, **own) if own else self

    def for_tool(self, server: str | None, tool: str | None) -> ToolSettings:
        """The most specific value of each setting: server and tool, then tool, then server."""
        found = self.defaults
        for scope in ((server, None), (None, tool), (server, tool)):
            if scope in self.overrides:
                found = msgspec.structs.replace(found, **self.overrides[scope])
        return found


class Option(NamedTuple):
    parse: Callable[[object], Any]
    metavar: str
    help: str


OPTIONS = {
    "capture": Option(one_of(*get_args(Capture)), "LEVEL", "What is kept: shape (the default), arguments or full."),
    "output": Option(one_of(*get_args(Output)), "WHERE", "Where events go: file (default), stdout, stderr or none."),
    "unflagged_errors": Option(parse_switch, "BOOL", "Whether a result that is plainly an error fails. Default: true."),
    "large_reply": Option(whole_number(1), "TOKENS", "The size that makes a reply too large. Default: 25000."),
    "keep": Option(parse_age, "AGE", "Delete recordings older than this, such as 30d. Default: never."),
    "loop_count": Option(whole_number(2), "N", "Identical calls that make a loop. Default: 3."),
    "loop_window": Option(parse_duration, "TIME", "Attempts up to five times this far apart count. Default: 60s."),
    "hung_after": Option(parse_duration, "TIME", "Silence that makes a call hung. Default: 15s."),
    "chain_gap": Option(parse_duration, "TIME", "Idle time that ends a chain. Default: 30s."),
    "alert_window": Option(parse_duration, "TIME", "The time that the alert rules cover. Default: 5m."),
    "alert_error_rate": Option(parse_rate, "RATE", "The error rate above which to alert. Default: 0.10."),
    "alert_p95": Option(parse_duration, "TIME", "The p95 latency above which to alert. Default: 5s."),
    "alert_min_calls": Option(whole_number(1), "N", "The fewest calls that can alert. Default: 10."),
    "slo": Option(parse_objective, "SHARE", "The share of calls that must not fail by the server's fault."),
    "expect_up": Option(parse_switch, "BOOL", "Whether an orderly stop that lasts is an outage. Default: learned."),
    "probe": Option(parse_url, "URL", "The server's URL, to check as a client would."),
    "probe_headers": Option(parse_headers, "NAME=VALUE", "Headers for the probe. ${NAME} is a variable's value."),
    "user_header": Option(parse_header_name, "NAME", "The request header that names the user."),
    "tenant_header": Option(parse_header_name, "NAME", "The request header that names the tenant."),
    "tags": Option(parse_tags, "K=V,K=V", "Pairs to store with every call, such as env=prod."),
    "metrics_public": Option(parse_switch, "BOOL", "Serve /metrics to any address. Default: false."),
    "hash_key": Option(parse_key, "SECRET", "One key for several hosts, so that their hashes agree."),
    "trace_url": Option(parse_trace_url, "URL", "A link to your trace viewer, with {trace_id} in it."),
    "notify": Option(parse_texts, "URL", "Apprise URLs, for Teams, Discord, PagerDuty and others."),
    "slack_webhook": Option(parse_text, "URL", "A Slack incoming webhook."),
    "smtp_url": Option(parse_text, "URL", "A mail server: smtp://USER:PASSWORD@HOST:587, or smtps://."),
    "email_to": Option(parse_text, "ADDRESS", "Who gets the mail. Separate several with commas."),
    "otlp_endpoint": Option(parse_text, "URL", "An OTLP/HTTP receiver, such as http://localhost:4318."),
    "diagnosis_url": Option(parse_text, "URL", "An OpenAI-compatible API."),
    "diagnosis_model": Option(parse_text, "NAME", "The model to ask there."),
    "diagnosis_timeout": Option(parse_duration, "TIME", "How long to wait for it. Default: 60s."),
    "diagnosis_per_hour": Option(whole_number(1), "N", "The most requests to it in an hour. Default: 20."),
}
BY_TOOL_OPTIONS = frozenset(ToolSettings.__struct_fields__)
BY_SERVER_OPTIONS = frozenset(
    {"slack_webhook", "smtp_url", "email_to", "notify", "probe", "probe_headers", "expect_up"}
    | {"user_header", "tenant_header", "tags", "trace_url"}
)
_GENERAL_OPTIONS = [name for name in OPTIONS if name != "probe"]  # A probe's URL is one server's.


def refuse(problem: str) -> None:
    raise SettingsError(problem)


def load(
    flags: Mapping[str, Any] | None = None,
    complain: Complain = refuse,
    environ: Mapping[str, str] = os.environ,
    config: Path | None = None,
) -> Settings:
    """Settings from all three sources. `config` is read in place of the home's config.toml.

    A bad flag always raises. A bad variable or file goes to `complain`, and is passed over if that returns.
    """
    given = {name: value for name, value in (flags or {}).items() if value is not None}
    named_home = given.pop("home", None) or environ.get("MCPSIGHT_HOME", "").strip() or "~/.mcpsight"
    home = Path(os.path.expanduser(named_home)).absolute()
    chosen: dict[str, Any] = {}
    for name in _GENERAL_OPTIONS:
        variable = f"MCPSIGHT_{name.upper()}"
        if name in given:
            chosen |= _parsed(name, given[name], "--" + name.replace("_", "-"), refuse)
        elif environ.get(variable, "").strip():
            chosen |= _parsed(name, environ[variable], variable, complain)
    return msgspec.structs.replace(read_config(config or home / "config.toml", complain, chosen), home=home)


def read_config(path: Path, complain: Complain = refuse, chosen: Mapping[str, Any] = {}) -> Settings:
    """The settings in one file, which need not exist. Values in `chosen` beat its own."""
    scopes: dict[Scope, dict[str, Any]] = {(None, None): {}}
    _read_table(_read_toml(path, complain), (None, None), f"{path}: ", scopes, complain)
    values = scopes.pop((None, None)) | dict(chosen)
    return Settings(
        home=path.parent,
        defaults=ToolSettings(**{name: value for name, value in values.items() if name in BY_TOOL_OPTIONS}),
        overrides={
            scope: {name: value for name, value in table.items() if name in BY_TOOL_OPTIONS and name not in chosen}
            for scope, table in scopes.items()
        },
        # A general webhook in the environment must not take a team's own channel away, so `chosen` does not win here.
        by_server={
            server: own
            for (server, _), table in scopes.items()
            if server and (own := {name: value for name, value in table.items() if name in BY_SERVER_OPTIONS})
        },
        **{name: value for name, value in values.items() if name not in BY_TOOL_OPTIONS},
    )


def _read_toml(path: Path, complain: Complain) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_CONFIG_BYTES:
            complain(f"{path} is over the limit of 1 MiB. Check that it is the right file.")
            return {}
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, Any])
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        complain(f"{path} cannot be read: {error.strerror}. Check its owner and permissions.")
    except UnicodeDecodeError:
        complain(f"{path} is not UTF-8. Save it again as UTF-8.")
    except (msgspec.DecodeError, RecursionError) as error:
        complain(f'{path} is not valid TOML: {error}. Write lines as: alert_p95 = "5s", with plain quotes.')
    return {}


def _read_table(
    table: Mapping[str, Any],
    scope: Scope,
    where: str,
    scopes: dict[Scope, dict[str, Any]],
    complain: Complain,
) -> None:
    server, tool = scope
    allowed = {"servers", "tools", *_GENERAL_OPTIONS} if scope == (None, None) else set(BY_TOOL_OPTIONS)
    if tool is None and server is not None:
        allowed |= {"tools", *BY_SERVER_OPTIONS}
    for key, value in table.items():
        name = key.lower().replace("-", "_")
        if name not in allowed:
            complain(f"{where}{key} is not a setting here. {_advice(name, value, allowed)}")
        elif name in OPTIONS:
            scopes.setdefault(scope, {}).update(_parsed(name, value, where + key, complain))
        elif isinstance(value, dict) and all(isinstance(inner, dict) for inner in value.values()):
            for member, inner in value.items():
                narrower = (member, None) if name == "servers" else (server, member)
                _read_table(inner, narrower, f"{where}{key}.{member}.", scopes, complain)
        else:
            complain(f"{where}{key} needs one table for each name, such as [{name}.NAME].")


def _advice(name: str, value: object, allowed: set[str]) -> str:
    import difflib

    if name == "home":
        return "Set the home folder with --home or MCPSIGHT_HOME."
    if name == "probe":
        return "Put it in its server's table: [servers.NAME]."
    if name in OPTIONS:
        return "Move it to the top of the file, above the first [table]."
    if near := difflib.get_close_matches(name, allowed, n=1):
        return f"Did you mean {near[0]}?"
    if isinstance(value, dict):
        return 'Tables are [servers.NAME] and [tools.NAME]; a name with a dot needs quotes: [tools."a.b"].'
    return f"Use one of: {', '.join(sorted(allowed))}."


def _parsed(name: str, value: object, where: str, complain: Complain) -> dict[str, Any]:
    try:
        return {name: OPTIONS[name].parse(value)}
    except ValueError as expected:
        # The value is not repeated: it may be a secret in the wrong place.
        complain(f"{where} must be {expected}.")
        return {}
