"""The proxy's own answers. They never quote an exception, whose text may hold the URL or a header."""

import os
import ssl

import aiohttp
from aiohttp import web

from mcpsight.record.protocol.framing import Frame
from mcpsight.record.protocol.messages import canonical, decode

_INTERNAL_ERROR = -32603


def refuse(status: int, message: str, request_body: bytes | None = None) -> web.Response:
    """A JSON-RPC error, since that is what MCP clients show to their user."""
    requests = decode(Frame.of(request_body or b""))
    request_id = requests[0].body.get("id") if len(requests) == 1 and "method" in requests[0].body else None
    error = {"code": _INTERNAL_ERROR, "message": f"mcpsight proxy: {message}"}
    body = canonical({"jsonrpc": "2.0", "id": request_id, "error": error})
    return web.Response(status=status, body=body, content_type="application/json", headers={"Server": "mcpsight"})


def explain(error: Exception) -> tuple[int, str]:
    """A status, and the rest of a sentence that begins with "the server"."""
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = error.certificate_error
        reason = f" ({cause.verify_message.rstrip('.')})" if isinstance(cause, ssl.SSLCertVerificationError) else ""
        return 502, f"has a TLS certificate that is not trusted{reason}. For a private CA, set SSL_CERT_FILE."
    if isinstance(error, aiohttp.ClientSSLError):
        return 502, "did not complete a TLS handshake. Check whether --target should begin with http://."
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return 502, "has a name that does not resolve. Check the host in --target."
    if isinstance(error, TimeoutError):
        return 504, "did not accept a connection in time. Check --target and the network."
    if isinstance(error, aiohttp.ClientConnectorError):
        reason = f" ({os.strerror(error.errno)})" if error.errno else ""
        return 502, f"cannot be reached{reason}. Start it, or check --target."
    if isinstance(error, aiohttp.ClientResponseError):
        return 502, "sent something that is not HTTP. Check the scheme and port in --target."
    return 502, "closed the connection without an answer. Read its log."
