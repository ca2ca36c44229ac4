"""A stand-in for a Slack incoming webhook, which prints what it is sent."""

import html
import re
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

import msgspec

from mcpsight.privacy import printable

MAX_BODY_BYTES = 1024 * 1024


class Attachment(msgspec.Struct):
    title: str = ""
    text: str = ""


class SlackMessage(msgspec.Struct):
    text: str = ""
    attachments: list[Attachment] = []


def as_one_line(message: SlackMessage) -> str:
    parts = [message.text, *(part for each in message.attachments for part in (each.title, each.text))]
    with_links = re.sub(r"<([^<>|]+)\|([^<>]+)>", r"\2: \1", "\n".join(filter(None, parts)))
    return printable(" | ".join(filter(None, html.unescape(with_links).split("\n"))))


class AlertSink(BaseHTTPRequestHandler):
    timeout = 10

    def do_GET(self) -> None:
        self._answer(HTTPStatus.OK, b"ok")

    def do_POST(self) -> None:
        try:
            length = int(self.headers.get("Content-Length", "0"))
            body = self.rfile.read(length) if 0 <= length <= MAX_BODY_BYTES else b""
            message = msgspec.json.decode(body, type=SlackMessage)
        except (ValueError, msgspec.DecodeError):
            self._answer(HTTPStatus.BAD_REQUEST, b"invalid_payload")
            return
        sys.stdout.write(as_one_line(message) + "\n")
        sys.stdout.flush()
        self._answer(HTTPStatus.OK, b"ok")

    def _answer(self, status: HTTPStatus, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")  # Grafana takes JSON for a reply of Slack's Web API.
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args: object) -> None:
        """Health checks would bury the alerts."""
