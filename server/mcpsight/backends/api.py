"""Requests to the stack's services, with failures as sentences."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import requests
from requests.auth import HTTPBasicAuth

_Answer = TypeVar("_Answer")


class ServiceError(Exception):
    """Something in the stack is broken. The message says what, and the next step."""


class NoAnswerError(ServiceError):
    pass


class LoginError(ServiceError):
    pass


class Service:
    def __init__(self, name: str, url: str, login: HTTPBasicAuth | None = None) -> None:
        self.name, self.url, self._login = name, url.rstrip("/"), login

    def request(
        self, path: str, *, body: object = None, headers: Mapping[str, str] | None = None, **params: object
    ) -> requests.Response:
        """A GET, or with a body a POST. A body that is not bytes is sent as JSON."""
        advice = f"See: docker compose logs {self.name}"
        if body is not None and not isinstance(body, bytes):
            body, headers = msgspec.json.encode(body), {"Content-Type": "application/json"}
        with requests.Session() as session:
            session.trust_env = False  # A proxy cannot reach the compose network, and must not see a login.
            try:
                response = session.request(
                    "GET" if body is None else "POST",
                    self.url + path,
                    params={name: str(value) for name, value in params.items()},
                    data=body,
                    headers=headers,
                    auth=self._login,
                    timeout=(5, 150),
                )
            except requests.RequestException:
                raise NoAnswerError(f"{self.name} does not answer at {self.url}. {advice}") from None
        if response.status_code == requests.codes.unauthorized:
            raise LoginError(f"{self.name} refused the login.")
        if not response.ok:
            said = summarize(response.text)
            raise ServiceError(f"{self.name} answered {response.status_code} to {path}: {said} {advice}")
        return response

    def json(self, path: str, *, body: object = None, **params: str) -> Any:
        try:
            return self.request(path, body=body, headers=None, **params).json()
        except requests.JSONDecodeError:
            raise ServiceError(f"{self.url}{path} did not answer with JSON. Is it {self.name}?") from None

    def decoded(self, response: requests.Response, kind: type[_Answer]) -> _Answer:
        try:
            return msgspec.json.decode(response.content, type=kind, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ServiceError(f"{self.name}'s answer has an unknown form ({error}). Check its version.") from None

    def started(self) -> str:
        """Changes whenever the program restarts."""
        found = re.search(r"^process_start_time_seconds (\S+)", self.request("/metrics").text, re.M)
        return found[1] if found else ""


def summarize(error: str) -> str:
    """Another program's error on one line, without the paths of URLs: a webhook's path is its secret."""
    return " ".join(re.sub(r"(https?://[^/\s\"]+)/[^\s\"]+", r"\1/...", error).split())[:300]


class Series(msgspec.Struct):
    """One series of a metric query, as Loki and Prometheus both give it: pairs of seconds and value."""

    metric: dict[str, str]
    values: list[tuple[float, float]]


class _Matrix(msgspec.Struct):
    result: list[Series]


class MatrixAnswer(msgspec.Struct):
    data: _Matrix
