"""Finds a client's policy that allows or denies a server by its exact command, which `wrap` would change."""

import glob
import os
import plistlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcpsight.client_configs.config import Config, ConfigSource, read
from mcpsight.client_configs.discovery import project_folders
from mcpsight.client_configs.document import ConfigError
from mcpsight.client_configs.entries import Entry
from mcpsight.client_configs.known import OTHER, McpClient, known_clients

# As Claude Code and Copilot, VS Code's settings, and VS Code's policy file spell them.
_ALLOW = ("allowedMcpServers", "chat.mcp.allowedServers", "ChatAllowedMcpServers")
_DENY = ("deniedMcpServers", "chat.mcp.deniedServers", "ChatDeniedMcpServers")


class _Policy(NamedTuple):
    client: McpClient
    path: Path
    settings: dict[str, Any]
    project: str | None

    def commands(self, keys: Sequence[str]) -> Iterator[tuple[str, Any]]:
        for key in keys:
            rules = self.settings.get(key)
            for rule in rules if isinstance(rules, list) else ():
                if isinstance(rule, dict) and "serverCommand" in rule:
                    yield key, rule["serverCommand"]

    def required_command(self, server: str) -> Any:
        """Codex pins each server by name, to a program, or to a program and patterns for its arguments."""
        found: Any = self.settings
        for key in ("mcp_servers", server, "identity", "command"):
            found = found.get(key) if isinstance(found, dict) else None
        return found.get("executable") if isinstance(found, dict) else found


class Allowlists:
    """The policies that apply to one config file."""

    def __init__(self, config: Config) -> None:
        self._is_known = config.source.client is not OTHER
        self._policies = list(_policies(config))

    def objection(self, entry: Entry, wrapped: Sequence[str]) -> str | None:
        """Why the client would drop the server, or fail to block it, if it ran as `wrapped`."""
        policies = [each for each in self._policies if not entry.project or each.project in (None, entry.project)]
        allowed = [(policy, key, command) for policy in policies for key, command in policy.commands(_ALLOW)]
        # One command in an allowlist makes it apply to every stdio server, also those that it lists by name.
        pins = [
            (policy, key)
            for policy, key, command in allowed
            if (self._is_known or command == entry.server_words) and not any(wrapped == each[2] for each in allowed)
        ]
        for policy in policies:
            required = policy.required_command(entry.name)
            if required not in (None, wrapped[0]) and (self._is_known or required == entry.server_words[0]):
                pins.append((policy, "mcp_servers"))
            for key, command in policy.commands(_DENY):
                if command == entry.server_words:
                    return f"{key} in {policy.path} blocks its command, and wrap would get around that."
        for policy, key in pins:
            return (
                f"The allowlist {key} in {policy.path} pins exact commands, so {policy.client.title} drops a server "
                "that is wrapped."
            )
        return None


def _policies(config: Config) -> Iterator[_Policy]:
    source = config.source
    listed = config.document.data.get("projects")
    # A server of the user's own runs in every project, and any project's settings can drop it there.
    projects = [source.project] if source.project else [*project_folders(), *(listed if type(listed) is dict else ())]
    for client in _readers_of(source):
        files: list[tuple[str, str | None]] = [
            (path, None) for pattern in client.policy_files for path in sorted(glob.glob(pattern))
        ]
        files += [(os.path.join(each, name), str(each)) for each in projects for name in client.project_policy_files]
        for path, project in files:
            # The client runs as this user too, so a file that cannot be read holds no rule for it.
            with suppress(ConfigError, OSError, ValueError):
                yield _Policy(client, Path(path), _settings_in(Path(path)), project)


def _readers_of(source: ConfigSource) -> list[McpClient]:
    """Several clients read a project's .mcp.json, and a file that the user names may be any client's."""
    shared = source.project and source.client.project_file
    return [
        client
        for client in known_clients(Path.home())
        if source.client.name in (client.name, OTHER.name) or (shared and client.project_file == shared)
    ]


def _settings_in(path: Path) -> dict[str, Any]:
    if path.suffix == ".plist":
        return dict(plistlib.loads(path.read_bytes()))
    return read(ConfigSource(OTHER, path)).document.data
