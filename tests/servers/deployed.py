"""One server on any version of either SDK, put together as the words in DEPLOYED say: deployed.py [PORT]."""

import ctypes
import json
import multiprocessing
import os
import signal
import sqlite3
import sys
import threading
import time

import anyio
import uvicorn

import mcpsight

WORDS = os.environ.get("DEPLOYED", "").split()
os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_SHOW_SERVER_BANNER="false", FASTMCP_LOG_LEVEL="CRITICAL")
STATELESS = {"stateless_http": True} if "stateless" in WORDS else {}


async def double(n: int) -> str:
    return str(2 * n)


def parse(text):
    return json.loads(text)  # raises


async def crash() -> str:
    return parse("")


async def pid() -> str:
    return str(os.getpid())


async def query() -> str:
    """Keeps the main thread in C for good."""
    print("querying", file=sys.stderr, flush=True)
    sqlite3.connect(":memory:").execute(
        "WITH RECURSIVE n AS (SELECT 1 UNION ALL SELECT * FROM n) SELECT count() FROM n"
    )
    return "never"


async def echo(text: str) -> str:
    return text


async def segfault() -> str:
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    return ctypes.string_at(0)


def _sleep_with_a_handler(ready):
    signal.signal(signal.SIGTERM, lambda *_: os._exit(7))
    ready.set()
    while True:
        time.sleep(0.01)


async def end_a_child() -> str:
    context = multiprocessing.get_context("fork")
    child = context.Process(target=_sleep_with_a_handler, args=[ready := context.Event()])
    child.start()
    ready.wait()
    child.terminate()
    child.join()
    for _ in range(5):  # These have no time to do anything first.
        if (hasty := os.fork()) == 0:
            time.sleep(60)
            os._exit(0)
        os.kill(hasty, signal.SIGTERM)
        assert os.waitstatus_to_exitcode(os.waitpid(hasty, 0)[1]) == -signal.SIGTERM
    await anyio.sleep(0.1)
    return str(child.exitcode)


class OneToken:
    async def verify_token(self, token):
        from mcp.server.auth.provider import AccessToken

        return AccessToken(token=token, client_id="agent", scopes=[]) if token == "good" else None


def new_server(name):
    """The server, and the arguments for its app."""
    if "fastmcp" in WORDS:
        from fastmcp import FastMCP

        if "auth" not in WORDS:
            return FastMCP(name), STATELESS
        from fastmcp.server.auth.providers.jwt import StaticTokenVerifier

        return FastMCP(name, auth=StaticTokenVerifier({"good": {"client_id": "agent", "scopes": []}})), STATELESS
    import mcp.server
    from mcp.server.auth.settings import AuthSettings

    options = {"log_level": "CRITICAL"}
    if "auth" in WORDS:
        urls = AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None)
        options |= {"auth": urls, "token_verifier": OneToken()}
    if hasattr(mcp.server, "MCPServer"):
        return mcp.server.MCPServer(name, **options), STATELESS
    return mcp.server.FastMCP(name, **options, **STATELESS), {}


def build():
    server, app_options = new_server("app")
    for tool in (double, crash, pid, query, end_a_child, *([echo, segfault] if "more" in WORDS else [])):
        server.tool()(tool)
    if "plain" not in WORDS:
        mcpsight.instrument(server, logs="logs" in WORDS, helper="unaided" not in WORDS)
    if "mounted" in WORDS:
        from fastmcp import Context

        @server.tool()
        async def interview(ctx: Context) -> str:
            await ctx.report_progress(1)
            answer = await ctx.elicit("Who?", str)
            raise ValueError(f"{answer.data} is locked")

        parent, _ = new_server("parent")
        parent.tool(name="own")(pid)
        parent.mount(server, "kid")
        server = mcpsight.instrument(parent) if "both" in WORDS else parent
    return server, app_options


def make_app():
    server, options = build()
    if "sse" in WORDS:
        app = server.sse_app()
    else:
        app = server.http_app(**options) if "fastmcp" in WORDS else server.streamable_http_app(**options)
    if "fastapi" not in WORDS:
        return app
    from fastapi import FastAPI, Response

    api = FastAPI(lifespan=None if "sse" in WORDS else lambda _: app.router.lifespan_context(app))

    @api.middleware("http")
    async def require_token(request, call_next):
        if request.method == "POST" and request.headers.get("Authorization") != "Bearer good":
            return Response(status_code=401)
        return await call_next(request)

    api.get("/metrics")(lambda: "mine")
    api.mount("/tools", app)
    return api


if "saves" in WORDS:
    signal.signal(signal.SIGTERM, lambda *_: os._exit(5))
if __name__ == "__main__" and "thread" in WORDS:
    app = make_app()
    if "polite" in WORDS and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
    options = {"port": int(sys.argv[1]), "log_level": "critical"}
    threading.Thread(target=uvicorn.run, args=[app], kwargs=options, daemon=True).start()
    threading.Event().wait()
elif __name__ == "__main__" and sys.argv[1:]:
    uvicorn.run(make_app(), port=int(sys.argv[1]), log_level="critical")
elif __name__ == "__main__":
    build()[0].run()
