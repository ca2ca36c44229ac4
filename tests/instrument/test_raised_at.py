import importlib
import json

import anyio
import pytest
from mcp.server import MCPServer

import mcpsight
from programs import recorded, until
from sdk_client import connect

pytestmark = pytest.mark.anyio

LIBRARY = "def fetch():\n    raise TimeoutError\n"
TOOLS = """import a_library


class Orders:
    def load(self):
        return a_library.fetch()


def refund() -> str:
    return Orders().load()
"""


async def ends_of(home, tool, arguments=None):
    server = mcpsight.instrument(MCPServer("app", log_level="CRITICAL"))
    server.add_tool(tool, name="tool")
    async with connect(server) as client:
        await client.call_tool("tool", arguments)
    return until(lambda: recorded(home).ends()).values("error_type", "raised_at")


async def test_an_installed_server_is_told_from_the_libraries_beside_it(home, tmp_path, monkeypatch):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "a_library.py").write_text(LIBRARY)
    (folder / "installed_tools.py").write_text(TOOLS)
    monkeypatch.syspath_prepend(folder)

    tool = importlib.import_module("installed_tools").refund

    assert await ends_of(home, tool) == [("TimeoutError", "installed_tools:Orders.load:6")]


async def parse():
    json.loads("")


@pytest.mark.parametrize("failures", [1, 3])
async def test_a_task_group_hides_neither_the_class_nor_the_line(failures, home):
    async def tool() -> str:
        async with anyio.create_task_group() as group:
            for _ in range(failures):
                group.start_soon(parse)

    assert await ends_of(home, tool) == [("JSONDecodeError", f"{__name__}:parse:{parse.__code__.co_firstlineno + 1}")]


async def test_arguments_that_the_sdk_refuses_were_raised_nowhere_in_the_server(home):
    def tool(n: int) -> str:
        return str(n)

    assert await ends_of(home, tool, {"n": "two"}) == [("invalid_arguments", None)]
