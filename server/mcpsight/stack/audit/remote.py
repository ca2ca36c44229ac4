"""The ledger over HTTP, for further hosts. The gateway has checked the host's password, and names it in a header."""

from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TypeVar

import msgspec
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from mcpsight.backends.api import Service, ServiceError
from mcpsight.backends.loki import DAY, HOUR
from mcpsight.stack.audit.central import Central, HostLedger
from mcpsight.stack.audit.ledger import LOCAL_HOST, FileRange, Inspection, Status
from mcpsight.stack.audit.recording import Balance
from mcpsight.stack.audit.slots import Total

_PATH = "/audit/v1/"
_HOST_HEADER = "Mcpsight-Host"
_MAX_BODY_BYTES = 16 * 1024
_Answer = TypeVar("_Answer")


class RemoteLedger:
    def __init__(self, gateway: Service) -> None:
        self._gateway = gateway

    def status(self) -> Status:
        return self._ask("status", (), Status)

    def totals(self, span: FileRange) -> dict[int, Total]:
        return self._ask("totals", span, dict[int, Total])

    def inspect(self, span: FileRange) -> Inspection:
        return self._ask("inspect", span, Inspection)

    def drop_doubles(self, span: FileRange) -> int:
        return self._ask("drop-doubles", span, int)

    def report(self, balance: Balance, mended: Balance) -> None:
        self._gateway.request(_PATH + "report", body=(balance, mended))

    def _ask(self, question: str, about: object, kind: type[_Answer]) -> _Answer:
        return self._gateway.decoded(self._gateway.request(_PATH + question, body=about), kind)


def _answer(ledger: HostLedger, question: str, body: bytes) -> object:
    def span(longest: int) -> FileRange:
        asked = msgspec.json.decode(body, type=FileRange)
        if not 0 < asked.until - asked.since <= longest:
            raise ValueError(f"a span must be 1 to {longest} seconds long")
        return asked

    match question:
        case "status":
            return ledger.status()
        case "totals":
            return ledger.totals(span(DAY))
        case "inspect":
            return ledger.inspect(span(HOUR))
        case "drop-doubles":
            return ledger.drop_doubles(span(HOUR))
        case "report":
            ledger.report(*msgspec.json.decode(body, type=tuple[Balance, Balance]))
            return None
    raise ValueError("this audit does not know that request. Run the same version on both machines")


class _Handler(BaseHTTPRequestHandler):
    server: "AuditServer"
    timeout = 30

    def do_GET(self) -> None:
        self._send(HTTPStatus.OK, generate_latest(self.server.central), CONTENT_TYPE_LATEST)

    def do_POST(self) -> None:
        try:
            length, host = int(self.headers.get("Content-Length", "0")), self.headers.get(_HOST_HEADER, LOCAL_HOST)
            if not 0 <= length <= _MAX_BODY_BYTES:
                raise ValueError("the request is too long")
            body = self.rfile.read(length)
            if host == LOCAL_HOST:
                raise ValueError(f'"{LOCAL_HOST}" is the central machine. Give this host another name')
            # Python reads headers as Latin-1.
            ledger = HostLedger(self.server.central, host.encode("latin-1").decode())
            answer = _answer(ledger, self.path.removeprefix(_PATH), body)
        except (ValueError, msgspec.DecodeError) as error:
            self._send(HTTPStatus.BAD_REQUEST, f"{error}.".encode())
        except ServiceError:
            # Loki's own words could quote another host's data.
            self._send(HTTPStatus.SERVICE_UNAVAILABLE, b"The central Loki did not answer the audit's query.")
        else:
            self._send(HTTPStatus.OK, msgspec.json.encode(answer), "application/json")

    def _send(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: object) -> None:
        """Scrapes would bury what was mended."""


class AuditServer(ThreadingHTTPServer):
    def __init__(self, address: tuple[str, int], central: Central) -> None:
        super().__init__(address, _Handler)
        self.central = central
