"""Configs as release 0.1.0 of `install` left them, made from the samples in configs/."""

import base64
import json
import subprocess
from pathlib import Path

import pytest

from mcpsight.cli.install import CLIENTS
from mcpsight.client_configs.known import known_clients
from programs import MCPSIGHT, recorded
from wrapping import PUPPET, request

pytestmark = pytest.mark.posix

INSTALLED = Path(__file__).with_name("installed_by_0.1.0")
ITS_LAUNCHER, ITS_HOME = "/home/me/.local/bin/mcpsight", "/home/me/.mcpsight"


def as_installed(client, launcher, home):
    (file,) = INSTALLED.glob(f"{client}.*")
    return file.read_text(encoding="utf-8").replace(ITS_LAUNCHER, launcher).replace(ITS_HOME, str(home))


@pytest.mark.parametrize("launcher", [MCPSIGHT, "/moved/mcpsight"])
@pytest.mark.parametrize("client", CLIENTS)
def test_it_uninstalls_to_the_same_bytes_even_after_another_install(user, home, client, launcher):
    place = next(known.user_files[0] for known in known_clients(user.folder) if known.name == client)
    installed = as_installed(client, launcher, home).encode()
    file = user.saves(place, installed)

    user.runs("install", "--yes")
    assert (file.read_bytes() == installed) == (launcher == MCPSIGHT)
    user.runs("uninstall", "--yes")

    assert file.read_bytes() == user.sample(client).encode()


def test_its_entry_still_records(home):
    entry = json.loads(as_installed("cursor", MCPSIGHT, home))["mcpServers"]["notes"]
    ours = entry["args"][: entry["args"].index("--") + 1]

    subprocess.run([entry["command"], *ours, *PUPPET], input=request(1), env={}, check=True, capture_output=True)

    assert recorded(home).ends().values("server", "outcome") == [("notes", "ok")]


def test_its_list_of_changed_files_is_read_and_its_backup_stays_a_plain_copy(user, home):
    file = user.saves("elsewhere/.vscode/mcp.json", as_installed("vscode", MCPSIGHT, home))
    path, project = (base64.b64encode(bytes(each)).decode() for each in (file, file.parents[1]))
    user.saves(home / "configs.json", json.dumps({path: ["vscode", project]}))
    backup = user.saves(home / "backups/20261201T101500.000000Z-vscode.json", user.sample("vscode"))

    user.runs("uninstall", "--yes")

    assert file.read_bytes() == backup.read_bytes() == user.sample("vscode").encode()
