import sys

import pytest

from programs import everything_in, recorded, until
from sdk_client import connect

SERVER = """
import logging, mcpsight
from mcp.server import MCPServer
server = MCPServer("app", log_level="CRITICAL")
mcpsight.instrument(server, logs=True)
log = logging.getLogger("app")
log.setLevel("INFO")
log.propagate = False
@server.tool()
def restock() -> str:
    row = {"name": "Vantongeren", "age": 47}
    log.info("frobnicated %(name)s at %(age)3d, 100%%", row)
    log.info(f"frobnicating {row['name'].lower()} at {row['age']}")
    log.info(list(row.values()))
    log.info("noted", extra={"who": row["name"], "when": object(), "odd": {(1, 2): "\\ud800"}})
    log.error("gave up: %s", KeyError(row["name"]))
    log.getChild("vantongeren@example.org").info("hello")
    return "done"
server.run()
"""


async def records(home):
    async with connect([sys.executable, "-c", SERVER]) as client:
        await client.call_tool("restock", {})
        until(lambda: recorded(home).ends())
    return recorded(home).where(event="log")


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_log_record_keeps_its_wording_and_loses_what_was_put_into_it(home):
    logged = await records(home)

    wording = ["frobnicated *** at ***, ***", "frobnicating *** at ***", "***", "noted", "gave up: ***", "hello"]
    assert logged.values("message") == wording
    assert (logged[4]["error_type"], logged[4]["error_message"]) == ("KeyError", "'***'")
    assert "vantongeren" not in everything_in(home).lower()


@pytest.mark.slow
@pytest.mark.anyio
async def test_a_tool_that_is_captured_in_full_keeps_its_log_records_whole(home):
    home.mkdir()
    (home / "config.toml").write_text('[tools.restock]\ncapture = "full"\n')

    logged = await records(home)

    assert logged[0]["message"] == "frobnicated Vantongeren at  47, 100%"
    assert logged[3]["extra"]["who"] == "Vantongeren"
