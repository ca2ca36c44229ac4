import json

import pytest
import requests

from mcpsight.shop import data
from programs import MCPSIGHT, free_port, mcpsight, recorded, serving, until
from sdk_client import connect, outcome_of, wrapped

pytestmark = [pytest.mark.anyio, pytest.mark.slow]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("command", [[MCPSIGHT, "serve"], wrapped(MCPSIGHT, "serve")], ids=["alone", "wrapped"])
async def test_the_shop_works_and_is_recorded_once(command, mode, home):
    notices = []

    async def notice(message):
        notices.append(message.method)

    async with connect(command, mode, message_handler=notice) as client:
        stock = await client.call_tool("check_stock", {"sku": "TEA-2", "quantity": 40})
        seen = [
            ("check_stock", "ok"),
            await outcome_of(client, "check_stock", {"sku": "TEA-2", "quantity": 101}),
            await outcome_of(client, "lookup_order", {"order_id": "A-1001", "detail": "shipping"}),
            await outcome_of(client, "sales_report", {"period": "week"}),
            await outcome_of(client, "search_docs", {"query": "refund"}),
            await outcome_of(client, "query_db", {"sql": "DELETE FROM orders"}),
            await outcome_of(client, "charge_card", {"order_id": "A-1001"}),
            await outcome_of(client, "enable_priority_support"),
        ]
        await client.list_tools(cache_mode="refresh")
        seen.append(await outcome_of(client, "priority_support", {"order_id": "A-1003"}))
        catalog = await client.read_resource("shop://catalog")
        prompt = await client.get_prompt("triage_order", {"order_id": "A-1003"})

    events = recorded(home)
    assert stock.structured_content == {"sku": "TEA-2", "in_stock": 35, "enough": False}
    assert len(json.loads(catalog.contents[0].text)) == 3
    assert "A-1003" in prompt.messages[0].content.text
    assert notices == ["notifications/tools/list_changed"] * (mode == "legacy")
    assert events.outcomes() == seen
    assert [tool for tool, outcome in seen if outcome != "ok"] == ["check_stock", "query_db", "charge_card"]
    assert events.findings().values("anomaly", "severity", "added") == [("drift", "info", ["priority_support"])]
    assert events.where(logger="shop").values("message", "tool_name")[0] == ("Looking up order ***", "lookup_order")


@pytest.mark.parametrize(
    "sql",
    [
        "DROP TABLE orders",
        "ATTACH 'stolen.db' AS other",
        "PRAGMA writable_schema = 1",
        "SELECT 1; DELETE FROM orders",
        "SELECT zeroblob(1000000000)",
        "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n",
    ],
)
async def test_the_database_only_reads_and_only_so_much(sql):
    with pytest.raises(data.sqlite3.Error):
        data.select(sql)


async def test_a_blob_is_given_as_hex():
    assert data.select("SELECT x'ff00' AS blob") == [{"blob": "ff00"}]


async def test_only_known_hosts_and_origins_reach_mcp(home):
    port = free_port()
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    with serving([MCPSIGHT, "serve", "--http", f"127.0.0.1:{port}", "--allow-host", "server"], port) as url:

        def status(**headers):
            body = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}
            headers["Accept"] = "application/json, text/event-stream"
            return requests.post(f"{url}/mcp", json=body, headers=headers, timeout=60).status_code

        assert [status(), status(Host="server:8000"), status(Origin="http://localhost:6274")] == [200] * 3
        assert [status(Host="evil.test"), status(Host="localhost.evil.test:80")] == [421] * 2
        assert [status(Origin="http://evil.test"), status(Origin="null")] == [403] * 2
        assert requests.get(f"{url}/healthz", timeout=60).text == "ok"
        until(lambda: len(recorded(home).where(method="initialize")) == 3)
        taken = mcpsight("serve", "--http", f"127.0.0.1:{port}")

    assert (taken.returncode, taken.stderr.count("\n")) == (2, 1)
    assert "Choose another" in taken.stderr


async def test_over_http_each_log_line_is_one_json_object_that_leads_to_its_call(home, capfd):
    port = free_port()
    with serving([MCPSIGHT, "serve", "--demo", "--http", f"127.0.0.1:{port}"], port) as url:
        async with connect(f"{url}/mcp", "legacy") as client:
            await client.call_tool("lookup_order", {"order_id": "A-1001"})
            await client.call_tool("charge_card", {"order_id": "A-1001"})

    lines = [json.loads(line) for line in capfd.readouterr().err.splitlines()]
    (looked_up,) = [line for line in lines if line["message"].startswith("Looking up")]
    assert recorded(home).ends().where(span_id=looked_up["span_id"]).only["tool_name"] == "lookup_order"
    assert any("ConnectionError" in line.get("exc_info", "") for line in lines)
