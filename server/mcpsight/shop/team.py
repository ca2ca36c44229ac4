"""A made-up team: its servers, their releases and faults, and the agents that use them."""

from collections.abc import Mapping
from typing import NamedTuple

HOUR = 3600
DAY = 24 * HOUR


class Fault(NamedTuple):
    share: float
    """Of the tool's calls."""
    text: str
    flagged: bool = True
    """False where the server forgets `isError`."""


class Tool(NamedTuple):
    usual_ms: float
    argument: str
    faults: tuple[Fault, ...] = ()
    usual_bytes: int = 600


class Release(NamedTuple):
    version: str
    age: float
    """Seconds from its rollout to the demo's start."""
    tools: Mapping[str, Tool]
    resource: str | None = None


class Client(NamedTuple):
    name: str
    version: str
    protocol: str


SHOP = "demo"
"""Made up only for the past. From the demo's start, the real shop has this name."""
UNLUCKY = "demo-builds"
"""The server on which one session has every kind of finding."""

_SHOP = {
    "lookup_order": Tool(12, "order_id", (Fault(0.04, "There is no order {}. List the orders with query_db."),)),
    "check_stock": Tool(8, "sku"),
    "query_db": Tool(35, "sql", (Fault(0.05, "no such table: {}. Send one query over products or orders."),)),
    "charge_card": Tool(320, "order_id", (Fault(0.005, "The payment gateway timed out"),)),
    "export_orders": Tool(900, "period", usual_bytes=3000),
}
_GATEWAY_DOWN = Tool(450, "order_id", (Fault(0.4, "The payment gateway answered 503 Service Unavailable"),))
_TICKETS = {
    "search_tickets": Tool(140, "query", usual_bytes=2500),
    "get_ticket": Tool(45, "ticket", (Fault(0.03, "Ticket {} was not found"),)),
    "add_comment": Tool(110, "ticket", (Fault(0.02, "429 Too Many Requests: rate limit exceeded"),)),
}
_TICKETS_WITH_A_BUG = _TICKETS | {
    "search_tickets": Tool(
        420, "query", (Fault(0.05, "TypeError: Cannot read properties of undefined (reading 'assignee')"),), 2500
    )
}
_DOCS = {
    "search_pages": Tool(210, "query", usual_bytes=1800),
    "read_page": Tool(30, "page", (Fault(0.01, '{{"ok": false, "status": 401, "error": "Token expired"}}', False),)),
}
_BUILDS = {
    "list_builds": Tool(75, "branch"),
    "get_build_log": Tool(600, "build", (Fault(0.02, "The request timed out after 10 s"),), 5000),
    "rerun_build": Tool(260, "build", (Fault(0.05, "409 Conflict: build {} is already running"),)),
}

# Each server's releases, oldest first.
SERVERS = {
    SHOP: [Release("1.0.0", 99 * DAY, _SHOP), Release("1.0.0", 12 * 60, _SHOP | {"charge_card": _GATEWAY_DOWN})],
    "demo-tickets": [Release("2.3.1", 99 * DAY, _TICKETS), Release("2.4.0", 2.5 * DAY, _TICKETS_WITH_A_BUG)],
    "demo-docs": [Release("0.8.0", 99 * DAY, _DOCS), Release("0.9.0", 5 * DAY, _DOCS, "docs://index")],
    UNLUCKY: [Release("5.1.2", 99 * DAY, _BUILDS)],
}

CLIENTS = [
    Client("support-agent", "3.2.0", "2025-11-25"),
    Client("billing-agent", "1.8.4", "2025-11-25"),
    Client("coding-agent", "0.41.0", "2025-06-18"),
]
