"""Lets in only who has the printed address. The machine's other users, and any web page, can reach loopback too."""

import hmac

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mcpsight.loopback import names_loopback

TOKEN = "token"
"""The parameter of the printed address. A cookie stands in for it afterwards, so that no link has to hold it."""

_WRONG_HOST = "Open the dashboard as localhost or 127.0.0.1."
_NO_TOKEN = (
    "Open the whole address that `mcpsight ui` printed, with its token. Each start of the dashboard has a new one."
)


def guarded(app: ASGIApp, token: str) -> ASGIApp:
    def is_token(given: str) -> bool:
        return hmac.compare_digest(given.encode(errors="replace"), token.encode())

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope)
        # A browser shares a host's cookies among all its ports, so each dashboard needs a name of its own.
        cookie = f"mcpsight-{scope['server'][1]}"

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                # A copy, since a cached response sends the same list each time.
                headers = MutableHeaders(raw=list(message["headers"]))
                headers.append("Set-Cookie", f"{cookie}={token}; Path=/; HttpOnly; SameSite=Lax")
                message = {**message, "headers": headers.raw}
            await send(message)

        if not _is_same_origin(request):
            await PlainTextResponse(_WRONG_HOST, 403)(scope, receive, send)
        elif is_token(request.query_params.get(TOKEN, "")):
            await app(scope, receive, send_with_cookie)
        elif is_token(request.cookies.get(cookie, "")):
            await app(scope, receive, send)
        else:
            await PlainTextResponse(_NO_TOKEN, 403)(scope, receive, send)

    return guard


def _is_same_origin(request: Request) -> bool:
    host = request.headers.get("host", "")
    return names_loopback(host) and request.headers.get("origin", f"http://{host}") == f"http://{host}"
