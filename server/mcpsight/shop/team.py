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


class MadeUpTool(NamedTuple):
    usual_ms: float
    argument: str
    faults: tuple[Fault, ...] = ()
    usual_bytes: int = 600
    waits_at: tuple[str | None, str | None] = None, None
    """Where its slow calls wait: the line, and the package."""


class Release(NamedTuple):
    version: str
    age: float
    """Seconds from its rollout to the demo's start."""
    tools: Mapping[str, MadeUpTool]
    resource: str | None = None


class ClientApp(NamedTuple):
    name: str
    version: str
    protocol: str


SHOP = "demo"
"""Made up only for the past. From the demo's start, the real shop has this name."""
GOES_DOWN = "demo-docs"
"""The server behind a proxy, which has an outage."""
UNLUCKY = "demo-builds"
"""The server on which one session has every kind of finding."""

_SHOP = {
    "lookup_order": MadeUpTool(12, "order_id", (Fault(0.04, "There is no order {}. List the orders with query_db."),)),
    "check_stock": MadeUpTool(8, "sku"),
    "query_db": MadeUpTool(35, "sql", (Fault(0.05, "no such table: {}. Send one query over products or orders."),)),
    "charge_card": MadeUpTool(320, "order_id", (Fault(0.005, "The payment gateway timed out"),)),
    "export_orders": MadeUpTool(900, "period", usual_bytes=3000, waits_at=("shop.orders:fetch_archive:41", "httpx")),
}
_GATEWAY_DOWN = MadeUpTool(450, "order_id", (Fault(0.4, "The payment gateway answered 503 Service Unavailable"),))
_TICKETS = {
    "search_tickets": MadeUpTool(140, "query", usual_bytes=2500),
    "get_ticket": MadeUpTool(45, "ticket", (Fault(0.03, "Ticket {} was not found"),)),
    "add_comment": MadeUpTool(110, "ticket", (Fault(0.02, "429 Too Many Requests: rate limit exceeded"),)),
}
_TICKETS_WITH_A_BUG = _TICKETS | {
    "search_tickets": MadeUpTool(
        420, "query", (Fault(0.05, "TypeError: Cannot read properties of undefined (reading 'assignee')"),), 2500
    )
}
_DOCS = {
    "search_pages": MadeUpTool(210, "query", usual_bytes=1800),
    "read_page": MadeUpTool(
        30, "page", (Fault(0.01, '{{"ok": false, "status": 401, "error": "Token expired"}}', False),)
    ),
}
_BUILDS = {
    "list_builds": MadeUpTool(75, "branch"),
    "get_build_log": MadeUpTool(
        600, "build", (Fault(0.02, "The request timed out after 10 s"),), 5000, ("builds.logs:download:88", "botocore")
    ),
    "rerun_build": MadeUpTool(260, "build", (Fault(0.05, "409 Conflict: build {} is already running"),)),
}

# Each server's releases, oldest first.
SERVERS = {
    SHOP: [Release("1.0.0", 99 * DAY, _SHOP), Release("1.0.0", 12 * 60, _SHOP | {"charge_card": _GATEWAY_DOWN})],
    "demo-tickets": [Release("2.3.1", 99 * DAY, _TICKETS), Release("2.4.0", 2.5 * DAY, _TICKETS_WITH_A_BUG)],
    GOES_DOWN: [Release("0.8.0", 99 * DAY, _DOCS), Release("0.9.0", 5 * DAY, _DOCS, "docs://index")],
    UNLUCKY: [Release("5.1.2", 99 * DAY, _BUILDS)],
}

CLIENTS = [
    ClientApp("support-agent", "3.2.0", "2025-11-25"),
    ClientApp("billing-agent", "1.8.4", "2025-11-25"),
    ClientApp("coding-agent", "0.41.0", "2025-06-18"),
]

# Each made-up user, and their tenant.
USERS = {
    **dict.fromkeys(["ada", "bram", "chen", "dara"], "northwind"),
    **dict.fromkeys(["eli", "femi"], "blue-harbor"),
    **dict.fromkeys(["gus", "hana"], "tinkerlab"),
}
