import shlex

import pytest

from mcpsight.record.taps.stdio.naming import server_name

pytestmark = pytest.mark.posix


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("npx -y @modelcontextprotocol/server-filesystem@1.2 /home/ann", "server-filesystem"),
        ("npx @playwright/mcp@latest", "playwright-mcp"),
        ("npx -y mcp-remote https://ann:secret@host/mcp", "mcp-remote"),
        ("cmd /c npx.cmd -y weather-mcp", "weather-mcp"),
        ("uvx --from git+https://secret@host/a.git mcp-server-git", "mcp-server-git"),
        ("uvx git+https://ann:secret@host/team/billing.git@v2", "billing.git"),
        ("uvx mcp-server-time==0.6 --local-timezone UTC", "mcp-server-time"),
        ("uv --directory /srv/weather run --with httpx forecast.py", "forecast"),
        ("uv --directory /srv/weather run server.py", "weather-server"),
        ("uv run python -m shop.server", "shop-server"),
        ("/usr/bin/python3.12 -u -m mcp_server_time", "mcp_server_time"),
        ("python /srv/weather/server.py secret", "weather-server"),
        ("node /srv/notes/dist/index.js secret", "notes-index"),
        ("'C:\\Tools\\Notes.exe' secret", "Notes"),
        ("docker run -i --rm -e TOKEN=secret ghcr.io/github/github-mcp-server:1", "github-mcp-server"),
        ("env TOKEN=secret java -Xmx1g -jar /opt/billing.jar", "billing"),
        ("/opt/bin/billing --key secret", "billing"),
        ("'npx -y weather --key sec/ret'", "weather"),
        ("cmd /c 'npx -y weather --key sec/ret'", "weather"),
        ("'billing --key sec/ret'", "billing"),
        ("docker exec -i notes secret", "notes"),
        ("docker compose run --rm -T notes", "notes"),
        ("python -c secret", "python"),
        ("sh -c 'TOKEN=secret run'", "sh"),
        ("npx --unheard-of secret weather-mcp", "npx"),
        ("node --unheard-of server.js secret", "node"),
    ],
)
def test_a_server_is_named_after_what_runs_and_never_after_an_argument(command, name):
    assert server_name(shlex.split(command)) == name


def test_a_path_with_spaces_is_one_word_and_a_start_script_is_named_after_its_folder(tmp_path, monkeypatch):
    (folder := tmp_path / "My Tools" / "notes").mkdir(parents=True)
    (folder / "billing").touch()
    monkeypatch.chdir(folder)

    assert (server_name([str(folder / "billing")]), server_name(["npm", "start"])) == ("billing", "notes-start")
