"""A server whose calls fail in several ways: stock_server.py VERSION [instrument | PORT]. Version 2 is worse."""

import sys
import time

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

import mcpsight

VERSION, HOW = sys.argv[1], sys.argv[2] if sys.argv[2:] else ""
server = MCPServer("instrumented", version=VERSION, log_level="CRITICAL")


@server.tool(structured_output=False)
def check_stock(item: int, quantity: int = 1) -> str:
    """Says how many are in stock."""
    if item < 0:
        raise ToolError("Item not found")
    if VERSION == "2" and item % 2:
        raise ToolError("Database connection refused")
    if item == 10:
        time.sleep(0.3)
    return "in stock " * (20_000 if item == 20 else item + 1)


if HOW == "instrument":
    mcpsight.instrument(server)
if HOW.isdigit():
    server.run("streamable-http", port=int(HOW))
else:
    server.run()
