"""Real clients and public servers, through `wrap`."""

import json
import subprocess
import sys

import pytest
from mcp.types import CreateMessageResult, ElicitResult, TextContent

from programs import MCPSIGHT, program, recorded
from sdk_client import connect, outcome_of, wrapped

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


async def test_the_sdk_client_and_server_everything(home):
    async def sample(*_):
        return CreateMessageResult(role="assistant", content=TextContent(text="hello"), model="scripted")

    async def decline(*_):
        return ElicitResult(action="decline")

    command = wrapped(program("mcp-server-everything"))
    async with connect(command, sampling_callback=sample, elicitation_callback=decline) as client:
        await client.list_tools(cache_mode="refresh")
        seen = [
            await outcome_of(client, "echo", {"message": "안녕\u2028😀"}),
            await outcome_of(client, "get-sum", {"a": 1, "b": "two"}),
            await outcome_of(client, "get-summ"),
            await outcome_of(client, "get-tiny-image"),
            await outcome_of(client, "trigger-sampling-request", {"prompt": "hi"}),
            await outcome_of(client, "trigger-elicitation-request"),
            await outcome_of(client, "trigger-long-running-operation", {"duration": 2, "steps": 2}, timeout=0.3),
        ]

    events = recorded(home)
    assert events.outcomes() == seen
    assert [outcome for _, outcome in seen] == ["ok", "tool_error", "tool_error", "ok", "ok", "ok", "cancelled"]
    assert events.ends()[1]["invalid_fields"] == {"b": "expected number, got string"}
    assert events.ends()[2]["nearest_tool"] == "get-sum"
    assert events.ends().where(waited=True).values("step") == [5, 6]
    assert events.alarms() == []


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("name", ["filesystem", "memory", "time"])
async def test_healthy_work_with_a_public_server_raises_no_alarm(name, mode, home, tmp_path, monkeypatch):
    monkeypatch.setenv("MEMORY_FILE_PATH", str(tmp_path / "memory.jsonl"))
    note = str(tmp_path / "note.txt")
    calls = []
    for n in range(4):
        entity = {"name": f"e{n}", "entityType": "thing", "observations": []}
        calls += {
            "filesystem": [("write_file", {"path": note, "content": str(n)}), ("read_text_file", {"path": note})],
            "memory": [("create_entities", {"entities": [entity]}), ("read_graph", {})],
            "time": [("convert_time", {"source_timezone": "UTC", "time": f"0{n}:00", "target_timezone": "Asia/Seoul"})],
        }[name]
    command = [sys.executable, "-m", "mcp_server_time"] if name == "time" else [program(f"mcp-server-{name}"), tmp_path]
    async with connect(wrapped(*command), mode) as client:
        seen = [await outcome_of(client, *call) for call in calls]
        await client.list_tools(cache_mode="refresh")

    assert recorded(home).outcomes() == seen == [(tool, "ok") for tool, _ in calls]
    assert recorded(home).alarms() == []


@pytest.mark.parametrize(
    ("server", "era", "tool", "arguments", "outcome"),
    [
        ("shop", "legacy", "check_stock", ["sku=MUG-1", "quantity=2"], "ok"),
        ("shop", "modern", "lookup_order", ["order_id=Z-9"], "tool_error"),
        ("everything", "legacy", "echo", ["message=hi"], "ok"),
        ("everything", "legacy", "get-resource-reference", ["resourceId=-1"], "tool_error"),
    ],
)
async def test_mcp_inspector(server, era, tool, arguments, outcome, home, tmp_path, monkeypatch):
    inspector = program("mcp-inspector")
    monkeypatch.setenv("HOME", str(tmp_path))
    command = [MCPSIGHT, "serve"] if server == "shop" else [program("mcp-server-everything")]
    entry = {"command": MCPSIGHT, "args": ["wrap", "--home", str(home), "--", *command]}
    config = tmp_path / "clients.json"
    config.write_text(json.dumps({"mcpServers": {server: entry}}))
    options = ["--config", config, "--server", server, "--protocol-era", era, "--method", "tools/call"]

    done = subprocess.run(
        [inspector, "--cli", *options, "--tool-name", tool, "--tool-arg", *arguments], capture_output=True, check=False
    )

    assert ("tool_error" if json.loads(done.stdout).get("isError") else "ok") == outcome
    assert recorded(home).outcomes() == [(tool, outcome)]
    assert recorded(home).alarms() == []
