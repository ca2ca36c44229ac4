"""One server on any version of either SDK, put together as the words in DEPLOYED say: deployed.py [PORT]."""

import ctypes
import json
import logging
import os
import re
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
    print("stuck", file=sys.stderr, flush=True)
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


async def backtrack() -> str:
    """Holds the interpreter's lock for good."""
    print("stuck", file=sys.stderr, flush=True)
    return str(re.search(r"^(\w+\s?)+$", "a" * 60 + "!"))


async def waits() -> str:
    await anyio.sleep_forever()


async def logs(n: int) -> str:
    logging.getLogger("app").info("working")
    return str(n)


async def logs_in_thread(n: int) -> str:
    await anyio.to_thread.run_sync(logging.getLogger("app").info, "working")
    return str(n)


printing = threading.Lock()


def prints(n: int) -> str:
    with printing:
        print("x" * 10_000, end=" ")
        time.sleep(0.002)
        print("done")
    return str(n)


MORE_TOOLS = {"more": [echo, segfault, backtrack, waits], "json": [logs, logs_in_thread], "prints": [prints]}
CLAIMS = {"sub": "canary-ada", "org": "acme"}


class OneToken:
    async def verify_token(self, token):
        from mcp.server.auth.provider import AccessToken

        class WithClaims(AccessToken):  # Early versions have none.
            claims: dict

        return WithClaims(token=token, client_id="agent", scopes=[], claims=CLAIMS) if token == "good" else None


def new_server(name):
    """The server, and the arguments for its app."""
    if "fastmcp" in WORDS:
        from fastmcp import FastMCP

        if "auth" not in WORDS:
            return FastMCP(name), STATELESS
        from fastmcp.server.auth.providers.jwt import StaticTokenVerifier

        return FastMCP(
            name, auth=StaticTokenVerifier({"good": {"client_id": "agent", "scopes": [], **CLAIMS}})
        ), STATELESS
    import mcp.server
    from mcp.server.auth.settings import AuthSettings

    options = {"log_level": "CRITICAL"}
    if "auth" in WORDS:
        urls = AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None)
        options |= {"auth": urls, "token_verifier": OneToken()}
    if hasattr(mcp.server, "MCPServer"):
        return mcp.server.MCPServer(name, **options), STATELESS
    return mcp.server.FastMCP(name, **options, **STATELESS), {}


def tenant_of(caller):
    return {"tenant": caller.claims["org"]}


def build():
    server, app_options = new_server("app")
    for tool in (double, crash, pid, query, *(tool for word in WORDS for tool in MORE_TOOLS.get(word, ()))):
        server.tool()(tool)
    if "plain" not in WORDS:
        mcpsight.instrument(server, logs="logs" in WORDS, identify=tenant_of if "identify" in WORDS else None)
    if "json" in WORDS:
        log, handler = logging.getLogger("app"), logging.StreamHandler()
        handler.setFormatter(mcpsight.JsonFormatter())
        log.handlers, log.propagate = [handler], False
        log.setLevel(logging.INFO)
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
