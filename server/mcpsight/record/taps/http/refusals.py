"""The proxy's own answers. They never quote an exception, whose text may hold the URL or a header."""

import os
import socket
import ssl
from typing import NamedTuple

from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.messages import canonical, decode
from mcpsight.record.taps.http.upstream import GatewayError

_INTERNAL_ERROR = -32603

# Each is the rest of a sentence that begins with "the server".
NOT_HTTP = "sent something that is not HTTP. Check the scheme and port in --target."
NO_ANSWER = "closed the connection without an answer. Read its log."
REDIRECTS_AWAY = "redirects to another scheme, host or port. Give that URL as --target."


class Answer(NamedTuple):
    status: int
    body: bytes
    content_type: str = "application/json"


def refusal(status: int, message: str, request_body: bytes | None = None) -> Answer:
    """A JSON-RPC error, since that is what MCP clients show to their user."""
    requests = decode(Frame.of(request_body or b""))
    request_id = requests[0].body.get("id") if len(requests) == 1 and "method" in requests[0].body else None
    error = {"code": _INTERNAL_ERROR, "message": f"mcpsight proxy: {message}"}
    return Answer(status, canonical({"jsonrpc": "2.0", "id": request_id, "error": error}))


def explain(error: Exception) -> tuple[int, str]:
    """Of a connection that could not be made: a status, and the rest of a sentence that begins with "the server"."""
    if isinstance(error, GatewayError):
        return 502, f"is behind a proxy, and {error}. Check HTTPS_PROXY, HTTP_PROXY and NO_PROXY."
    if isinstance(error, ssl.SSLCertVerificationError):
        reason = error.verify_message.rstrip(".")
        return 502, f"has a TLS certificate that is not trusted ({reason}). For a private CA, set SSL_CERT_FILE."
    if isinstance(error, ssl.SSLError):
        return 502, "did not complete a TLS handshake. Check whether --target should begin with http://."
    if isinstance(error, socket.gaierror | UnicodeError):
        return 502, "has a name that does not resolve. Check the host in --target."
    if isinstance(error, TimeoutError):
        return 504, "did not accept a connection in time. Check --target and the network."
    reason = f" ({os.strerror(error.errno)})" if isinstance(error, OSError) and error.errno else ""
    return 502, f"cannot be reached{reason}. Start it, or check --target."
