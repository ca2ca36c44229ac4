"""What `install` or `uninstall` would do to a file, and doing it."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from mcpsight.client_configs import checks, discovery, editing, saving
from mcpsight.client_configs.allowlists import Allowlists
from mcpsight.client_configs.config import Config, ConfigSource, read
from mcpsight.client_configs.document import ConfigError, Keys
from mcpsight.client_configs.editing import Change
from mcpsight.client_configs.entries import Entry
from mcpsight.client_configs.sharing import sharing_of

_ATTEMPTS = 5
_allowlists = lru_cache(maxsize=1)(Allowlists)

# An entry's change, or why there is none, or None if that is not worth saying.
Step = Callable[[Config, Entry], Change | str | None]


@dataclass
class Plan:
    source: ConfigSource
    entries: list[Entry] = field(default_factory=list)
    changes: dict[Keys, Change] = field(default_factory=dict)
    reasons: dict[Keys, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    failure: str | None = None


@dataclass(frozen=True)
class Install:
    launcher: list[str]
    home: str
    moves_home: bool = False

    def __call__(self, config: Config, entry: Entry) -> Change | str:
        outcome = self._change(config, entry)
        if isinstance(outcome, Change):
            objection = _allowlists(config).objection(entry, outcome.words)
            return f"{objection} `mcpsight import` needs no change to a config." if objection else outcome
        objection = _allowlists(config).objection(entry, entry.words) if entry.wrapping and entry.server_words else None
        return f"{objection} Run `mcpsight uninstall`." if objection else outcome

    def _change(self, config: Config, entry: Entry) -> Change | str:
        if entry.is_remote:
            return "It is a remote server."
        if entry.wrapping:
            return (entry.wrapping.is_installed and self._repair(config, entry)) or "It is recorded already."
        if entry.is_disabled:
            return "It is disabled."
        if entry.variable("PYTHONHOME") and not self.launcher[1:]:
            return "Its env sets PYTHONHOME, which would stop this mcpsight. Install that with `uv tool install`."
        reason = checks.malformation(entry) or checks.obstacle(entry, config.source)
        return reason or editing.wrapped(config.document, entry, self.launcher, self.home)

    def _repair(self, config: Config, entry: Entry) -> Change | None:
        launcher = self.launcher if entry.words[0] != self.launcher[0] and checks.launcher_is_gone(entry) else None
        home = self.home if self.moves_home and entry.option("--home") != self.home else None
        return editing.redirected(config.document, entry, launcher, home) if launcher or home else None


def uninstall(config: Config, entry: Entry) -> Change | str | None:
    if not entry.wrapping:
        is_hidden = not entry.words and "mcpsight" in str(entry.get("command"))
        return checks.malformation(entry) if is_hidden else None
    if not entry.wrapping.is_installed:
        return "It was wrapped by hand, and still needs mcpsight. Edit it by hand."
    return editing.unwrapped(config.document, entry)


def draft(source: ConfigSource, step: Step, servers: Collection[str] = ()) -> Plan:
    try:
        config = read(source)
        plan = Plan(source, [entry for entry in config.entries if entry.name in servers or not servers])
        for entry in plan.entries:
            outcome = step(config, entry)
            if isinstance(outcome, Change):
                plan.changes[entry.keys] = outcome
            elif outcome:
                plan.reasons[entry.keys] = outcome
        if plan.changes:
            saving.check_writable(source)
    except ConfigError as error:
        return Plan(source, failure=str(error))
    if isinstance(step, Install):
        plan.warnings += checks.file_problems(config)
    return plan


def mind_sharing(plan: Plan, includes_shared: bool) -> None:
    """This machine's paths would break the servers for everyone else who gets the file."""
    sharing = sharing_of(plan.source.path) if plan.changes else "private"
    if sharing == "tracked" and plan.source.project and not includes_shared:
        plan.reasons |= dict.fromkeys(plan.changes, "The file is shared.")
        plan.changes = {}
        plan.warnings.append(
            "It is shared through git, and this machine's paths would break it for others. "
            "To change it all the same, add --shared."
        )
    elif sharing == "tracked":
        plan.warnings.append("It is shared through git, and gets this machine's paths. Do not commit the change.")
    elif sharing == "not ignored" and plan.source.project:
        plan.warnings.append("It is in a git repository, and gets this machine's paths. Do not commit the change.")


def carry_out(plan: Plan, step: Step, home: Path) -> Path:
    """Returns the backup. The file is read anew, since a running client may have written it while the user read."""
    for _ in range(_ATTEMPTS):
        config = read(plan.source)
        outcomes = (step(config, entry) for entry in config.entries if entry.keys in plan.changes)
        changes = [outcome for outcome in outcomes if isinstance(outcome, Change)]
        if len(changes) != len(plan.changes):
            raise ConfigError("Its servers have changed since they were shown. Run the command again.")
        if backup := saving.save(config, config.changed(changes), home):
            remain = (entry.wrapping for entry in config.entries if entry.keys not in plan.changes)
            with suppress(OSError):  # The file is changed by now, and is still found from its own project.
                discovery.remember(home, plan.source, isinstance(step, Install) or any(remain))
            return backup
    raise ConfigError(f"Another program keeps writing it. Quit {plan.source.client.title} and try again.")
