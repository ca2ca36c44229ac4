"""One Python SDK server, served in each way: sdk_server.py KIND [PORT]. `test_` names are the conformance suite's."""

import os
import sys

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server import MCPServer
from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver import Context
from mcp.server.streamable_http import EventMessage, EventStore
from pydantic import BaseModel
from starlette.responses import JSONResponse

import mcpsight

kind, port = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else None
own_url = f"http://127.0.0.1:{port}"


class OneToken:
    async def verify_token(self, token):
        return AccessToken(token=token, client_id="agent", scopes=[]) if token == "canary-token" else None


class Replay(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events))

    async def replay_events_after(self, last_event_id, send_callback):
        wanted, _ = self.events[int(last_event_id) - 1]
        for number, (stream_id, message) in enumerate(self.events, 1):
            if number > int(last_event_id) and stream_id == wanted and message:
                await send_callback(EventMessage(message, str(number)))
        return wanted


class Name(BaseModel):
    name: str


protection = {}
if kind == "oauth":
    resource = os.environ.get("PUBLIC_URL", own_url) + "/mcp"
    settings = AuthSettings(issuer_url=own_url, resource_server_url=resource, validate_token_resource=False)
    protection = {"auth": settings, "token_verifier": OneToken()}
server = MCPServer("app", version="1", log_level="CRITICAL", **protection)


@server.custom_route("/.well-known/oauth-authorization-server", ["GET"])
async def issuer(_):
    endpoints = {"authorization_endpoint": f"{own_url}/authorize", "token_endpoint": f"{own_url}/token"}
    return JSONResponse({"issuer": own_url, "response_types_supported": ["code"], **endpoints})


@server.custom_route("/token", ["POST"])
async def token(_):
    return JSONResponse({"access_token": "canary-token", "token_type": "Bearer"})


@server.tool()
async def double(n: int) -> str:
    """Doubles."""
    return str(2 * n)


@server.tool()
async def refuse() -> str:
    """Answers with a JSON-RPC error."""
    raise MCPError(-32050, "Not today")


@server.tool()
async def slow() -> str:
    """Outlasts any client."""
    await anyio.sleep(600)
    return "late"


@server.tool()
async def shrink() -> str:
    """Takes a tool away."""
    server.remove_tool("refuse")
    return "done"


@server.tool()
async def ask(ctx: Context) -> str | types.InputRequiredResult:
    """Asks the user, in the way of the client's revision."""
    if ctx.protocol_version < "2026":
        return (await ctx.elicit("Who?", Name)).action
    if ctx.input_responses:
        return "thanks"
    question = types.ElicitRequestFormParams(message="Who?", requested_schema=Name.model_json_schema())
    return types.InputRequiredResult(input_requests={"user_name": types.ElicitRequest(params=question)})


@server.tool()
async def test_simple_text() -> str:
    """Returns text."""
    return "Some text."


@server.tool()
async def test_error_handling() -> str:
    """Fails."""
    raise RuntimeError("on purpose")


@server.tool()
async def test_tool_with_progress(ctx: Context) -> str:
    """Reports progress."""
    for done in (0, 50, 100):
        await ctx.report_progress(done, 100)
    return "done"


@server.tool()
async def test_elicitation(message: str, ctx: Context) -> str:
    """Asks the user."""
    return (await ctx.elicit(message, Name)).action


@server.tool()
async def test_reconnection(ctx: Context) -> str:
    """Closes its stream before it answers."""
    # The SDK drops the stream's first event if it is closed at once, and has no way to wait for that event.
    await anyio.sleep(0.2)
    await ctx.close_sse_stream()
    return "done"


server.add_tool(ask, name="test_input_required_result_elicitation")
server.resource("test://static-text", name="text", description="Text.")(lambda: "Some text.")
server.prompt("test_simple_prompt", description="A prompt.")(lambda: "Say hello.")

if kind == "instrumented":
    mcpsight.instrument(server)
if port is None:
    server.run()
else:
    options = {
        "json": {"json_response": True},
        "stateless": {"stateless_http": True},
        "resumable": {"event_store": Replay(), "retry_interval": 50},
    }
    app = server.sse_app() if kind == "sse" else server.streamable_http_app(**options.get(kind, {}))
    uvicorn.run(app, port=port, log_level="critical", timeout_graceful_shutdown=1)
