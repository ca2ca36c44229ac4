"""Tools that misbehave, which the shop has only under `serve --demo`."""

import threading
import time
from contextlib import suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle
from typing import Annotated

import httpx2
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field


class _SlowArchive(BaseHTTPRequestHandler):
    """Stands for another team's service. It answers after the number of seconds in the path."""

    def do_GET(self) -> None:
        time.sleep(min(120, float(self.path[1:])))
        with suppress(OSError):  # The tool may have given up.
            self.send_response(204)
            self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


@cache
def _archive_url() -> str:
    archive = ThreadingHTTPServer(("127.0.0.1", 0), _SlowArchive)
    threading.Thread(target=archive.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{archive.server_port}"


async def fetch_archive(seconds: float) -> None:
    # It is plain HTTP, and loading the certificates would itself block the event loop.
    async with httpx2.AsyncClient(trust_env=False, timeout=None, verify=False) as client:
        await client.get(f"{_archive_url()}/{seconds}")


def render_pdf() -> None:
    time.sleep(1.5)


def add_to(shop: MCPServer) -> None:
    gateway = cycle(["silent", "up", "up", "down", "up", *["down", "up", "up", "down", "up"] * 3])

    @shop.tool()
    async def export_orders(seconds: Annotated[float, Field(ge=0, le=120)]) -> str:
        """Export all orders. For the demo: it waits as long as it is told to for another service."""
        await fetch_archive(seconds)
        return "Exported 3 orders."

    @shop.tool()
    async def print_invoice(order_id: str) -> str:
        """Print an order's invoice. For the demo: it blocks the event loop, so every other call waits."""
        render_pdf()
        return f"The invoice for {order_id} is printed."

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
