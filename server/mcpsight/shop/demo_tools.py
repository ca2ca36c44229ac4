"""Tools that misbehave, which the shop has only under `serve --demo`."""

from itertools import cycle
from typing import Annotated

import anyio
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field


def add_to(shop: MCPServer) -> None:
    gateway = cycle(["silent", "up", "up", "down", "up", *["down", "up", "up", "down", "up"] * 3])

    @shop.tool()
    async def export_orders(seconds: Annotated[float, Field(ge=0, le=120)]) -> str:
        """Export all orders. For the demo: it takes as long as it is told to."""
        await anyio.sleep(seconds)
        return "Exported 3 orders."

    @shop.tool()
    async def charge_card(order_id: str) -> str:
        """Take payment for an order. For the demo: it fails two times in five."""
        state = next(gateway)
        if state == "silent":
            raise ConnectionError("the payment gateway did not answer")
        if state == "down":
            raise ToolError("The payment gateway answered 503 Service Unavailable")
        return f"Order {order_id} is paid."

    @shop.tool(structured_output=False)
    async def track_parcel(order_id: str) -> str:
        """Say where an order's parcel is. For the demo: it fails, and does not set isError."""
        return '{"ok": false, "status": 401, "error": "The carrier\'s token has expired"}'

    @shop.tool(structured_output=False)
    async def order_history() -> str:
        """List every order ever placed. For the demo: the reply is far too large for a model."""
        return "\n".join(f"A-{number} MUG-1 shipped by post" for number in range(10_000))
