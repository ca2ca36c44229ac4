"""Requests to Loki, Prometheus and Grafana, with failures as sentences."""

import os
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec
import requests
from requests.auth import HTTPBasicAuth

_Answer = TypeVar("_Answer")


class ServiceError(Exception):
    """A service cannot be used. The message says why, and the next step."""


class NoAnswerError(ServiceError):
    pass


class LoginError(ServiceError):
    pass


def session_for(url: str) -> requests.Session:
    """Only HTTPS goes through a proxy, which then sees no login. ~/.netrc adds no login of its own."""
    session = requests.Session()
    session.trust_env = False
    if url.lower().startswith("https:"):
        session.proxies = requests.utils.get_environ_proxies(url)
        session.verify = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("SSL_CERT_FILE") or True
    return session


class Service:
    def __init__(
        self,
        name: str,
        url: str,
        login: HTTPBasicAuth | None = None,
        *,
        headers: Mapping[str, str] | None = None,
        advice: str | None = None,
        timeout: float = 150,
    ) -> None:
        """`url` is shown in errors, so it must hold no password. `advice` is the next step that they give."""
        self.name, self.url, self._login = name, url.rstrip("/"), login
        self._headers, self._timeout = dict(headers or {}), timeout
        self._advice = advice or f"See: docker compose logs {name}"

    def request(
        self, path: str, *, body: object = None, headers: Mapping[str, str] | None = None, **params: object
    ) -> requests.Response:
        """A GET, or with a body a POST. A body that is not bytes is sent as JSON."""
        if body is not None and not isinstance(body, bytes):
            body, headers = msgspec.json.encode(body), {"Content-Type": "application/json"}
        with session_for(self.url) as session:
            try:
                response = session.request(
                    "GET" if body is None else "POST",
                    self.url + path,
                    params={name: str(value) for name, value in params.items()},
                    data=body,
                    headers={**self._headers, **(headers or {})},
                    auth=self._login,
                    timeout=(5, self._timeout),
                )
            except requests.exceptions.SSLError:
                raise NoAnswerError(f"TLS to {self.name} at {self.url} failed. Check its certificate.") from None
            except (OSError, ValueError):
                raise NoAnswerError(f"{self.name} does not answer at {self.url}. {self._advice}") from None
        if response.status_code == requests.codes.unauthorized:
            raise LoginError(f"{self.name} refused the login.")
        if not response.ok:
            said = summarize(self._without_login(response))
            raise ServiceError(f"{self.name} answered {response.status_code} to {path}: {said} {self._advice}")
        return response

    def _without_login(self, response: requests.Response) -> str:
        """A gateway's error page may repeat the request."""
        text = response.text
        if self._login:
            password = self._login.password
            encoded = str(response.request.headers.get("Authorization", "")).removeprefix("Basic ")
            for secret in filter(None, [encoded, password.decode() if isinstance(password, bytes) else password]):
                text = text.replace(secret, "***")
        return text

    def json(self, path: str, *, body: object = None, **params: str) -> Any:
        try:
            return self.request(path, body=body, headers=None, **params).json()
        except requests.JSONDecodeError:
            raise ServiceError(f"{self.url}{path} did not answer with JSON. Is it {self.name}?") from None

    def decoded(self, response: requests.Response, kind: type[_Answer]) -> _Answer:
        try:
            return msgspec.json.decode(response.content.decode(errors="replace"), type=kind, strict=False)
        except msgspec.DecodeError as error:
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
