"""The reference servers, through `wrap`."""

import shutil

import pytest

from programs import ROOT, program, recorded
from sdk_client import connect, outcome_of, wrapped

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_the_sqlite_servers_errors_are_failures_though_it_never_flags_them(home, tmp_path):
    calls = [
        ("create_table", {"query": "CREATE TABLE notes (id INTEGER PRIMARY KEY, error TEXT)"}),
        ("read_query", {"query": "SELECT * FROM notes"}),
        ("write_query", {"query": "INSERT INTO notes VALUES (1, 'Error: disk full')"}),
        ("read_query", {"query": "SELECT error FROM notes"}),
        ("read_query", {"query": "SELECT * FROM ordrs"}),
        ("read_query", {"query": "SELECT * FORM notes"}),
        ("write_query", {"query": "INSERT INTO notes VALUES (1, 'again')"}),
        ("read_query", {"query": "DROP TABLE notes"}),
    ]
    # It needs mcp 1.x.
    server = shutil.which("mcp-server-sqlite", path=ROOT / ".venv-mcp1" / "bin") or program("mcp-server-sqlite")
    async with connect(wrapped(server, "--db-path", tmp_path / "db"), "legacy") as client:
        await client.list_tools()
        seen = [await outcome_of(client, *call) for call in calls]

    assert {outcome for _, outcome in seen} == {"ok"}
    assert recorded(home).ends().values("outcome", "cause", "blame", "empty") == [
        ("ok", None, None, None),
        ("ok", None, None, True),
        ("ok", None, None, None),
        ("ok", None, None, None),
        ("unflagged_error", "not_found", "caller", None),
        ("unflagged_error", "bad_request", "caller", None),
        ("unflagged_error", "conflict", "caller", None),
        ("unflagged_error", "denied", "caller", None),
    ]


async def test_a_file_that_begins_with_error_is_no_failure(home, tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()
    texts = ["Error: disk full\n", "Error: File not found", "Error reading file: {}", '{{"error": "a fixture"}}']
    paths = [folder / f"{number}.txt" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_text(text.format(path))
    async with connect(wrapped(program("mcp-server-filesystem"), folder), "legacy") as client:
        for name in ("read_text_file", "read_file"):
            for path in paths:
                await outcome_of(client, name, {"path": str(path)})
        await outcome_of(client, "read_multiple_files", {"paths": list(map(str, paths))})
        await outcome_of(client, "read_text_file", {"path": str(folder / "missing.txt")})
        await outcome_of(client, "read_text_file", {"path": str(tmp_path / "outside.txt")})

    assert recorded(home).ends().values("outcome", "cause", "blame") == [("ok", None, None)] * 9 + [
        ("tool_error", "not_found", "caller"),
        ("tool_error", "denied", "caller"),
    ]
