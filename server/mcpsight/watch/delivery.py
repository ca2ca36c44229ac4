"""Requests to outside services. A URL may be a secret, so no error here repeats one, nor a library's words."""

import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any
from urllib.parse import SplitResult, urlsplit

from mcpsight.settings import SettingsError

_MOST_BYTES = 1024 * 1024
_LONGEST_WAIT = 86400


class UndeliveredError(Exception):
    def __init__(self, reason: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(reason)
        self.status = status
        self.retry_after = retry_after


class PartlyDeliveredError(UndeliveredError):
    """Some recipients have it, so it must not be sent again."""


def parse_url(setting: str, url: str, schemes: tuple[str, ...], example: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url)
        well_formed = url.isprintable() and " " not in parts.netloc and parts.port != 0
        if well_formed and parts.scheme in schemes and parts.hostname and parts.hostname.encode("idna"):
            return parts
    raise SettingsError(f"{setting} must be a URL such as {example}. Percent-encode any / ? # or @ in a password.")


def post(url: str, body: bytes, headers: Mapping[str, str], time_limit: float, **tls: Any) -> bytes:
    """The answer's body. A redirect is a failure, since it would carry the data somewhere else."""
    import requests  # They are slow to load, and most homes send nothing.
    import urllib3

    deadline, answer = time.monotonic() + time_limit, b""
    try:
        options = {"timeout": time_limit, "stream": True, "allow_redirects": False, **tls}
        with requests.post(url, body, headers=headers, **options) as response:
            if not HTTPStatus.OK <= (status := response.status_code) < HTTPStatus.MULTIPLE_CHOICES:
                raise UndeliveredError(
                    f"it answered {status}", status=status, retry_after=_retry_after(response.headers)
                )
            while part := response.raw.read1(65536, decode_content=True):
                answer += part
                if time.monotonic() > deadline:
                    raise requests.Timeout
                if len(answer) > _MOST_BYTES:
                    raise UndeliveredError("its answer is over 1 MiB")
    except requests.exceptions.SSLError:
        raise UndeliveredError("TLS failed; check the address and its certificate") from None
    except (requests.Timeout, urllib3.exceptions.TimeoutError):
        raise UndeliveredError(f"it did not answer within {time_limit:g} s") from None
    except (OSError, ValueError, urllib3.exceptions.HTTPError):
        raise UndeliveredError("it cannot be reached; check the address and the network") from None
    return answer


def _retry_after(headers: Mapping[str, str]) -> float | None:
    header = headers.get("Retry-After", "")
    for read in (float, lambda date: parsedate_to_datetime(date).timestamp() - time.time()):
        with suppress(ValueError):
            return max(0.0, min(read(header), _LONGEST_WAIT))
    return None
