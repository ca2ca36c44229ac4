"""Local stand-ins for the services that `watch` talks to, and `watch` itself as a process."""

import json
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from programs import MCPSIGHT, until


class Request(NamedTuple):
    path: str
    headers: object
    body: bytes
    time: float


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        request = Request(self.path, self.headers, body, time.monotonic())
        service = self.server
        service.tried.append(request)
        answer = service.answers.pop(0) if service.answers else service.usually
        status, headers, content = answer(request) if callable(answer) else answer
        if status == 200:
            service.accepted.append(request)
        with suppress(OSError):
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            for part in [content] if isinstance(content, bytes) else content:
                self.wfile.write(part)

    do_GET = do_POST  # noqa: N815

    def log_message(self, *_):
        pass


class Service(ThreadingHTTPServer):
    """Gives its `answers` in turn, and then the usual one. An answer is a status, headers and a body."""

    def __init__(self, usually):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.usually, self.answers, self.tried, self.accepted = usually, [], [], []
        self.closing = threading.Event()

    def never_answers(self, _request):
        self.closing.wait()
        return 503, {}, b""

    def texts(self):
        return [json.loads(request.body)["text"] for request in self.accepted]


@contextmanager
def service(body=b"ok"):
    with Service((200, {}, body)) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()


@contextmanager
def watching(folder, *flags):
    """Yields the process once it is following. Its `output()` is all that it has printed."""
    with (
        (folder / "watch.out").open("w") as out,
        subprocess.Popen([MCPSIGHT, "watch", *map(str, flags)], stdout=out, stderr=out) as process,
    ):
        process.output = (folder / "watch.out").read_text
        try:
            until(lambda: "Watching" in process.output() or process.poll() is not None)
            assert process.poll() is None, process.output()
            yield process
        finally:
            process.terminate()
    assert "bug in mcpsight" not in process.output()
    assert "Traceback" not in process.output()


def catch_up(worker, now):
    """Runs a worker in this process, on the test's clock."""
    while worker.step(now):
        pass
