"""A server with one bug, which `--fixed` mends. It prints each call that it gets to stderr."""

import os
import sys
import time

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

is_fixed = "--fixed" in sys.argv
server = MCPServer("orders", version="1.1" if is_fixed else "1.0", log_level="CRITICAL")
read_only = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=read_only)
def order_total(order_id: str) -> str:
    totals = {"A-1001": "19.90"}
    return totals[order_id.upper() if is_fixed else order_id]


@server.tool()
def refund(order_id: str, api_token: str) -> str:
    print("refunding", order_id, "with", api_token, file=sys.stderr, flush=True)
    return "refunded"


@server.tool(annotations=read_only)
def misbehave(how: str) -> str:
    if how == "exit":
        os._exit(3)
    if how == "hang":
        time.sleep(60)
    return "Error: the database is locked"


if ports := [int(word) for word in sys.argv if word.isdecimal()]:
    server.run("streamable-http", port=ports[0])
else:
    server.run()
