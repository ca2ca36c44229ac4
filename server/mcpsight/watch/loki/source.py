"""Which Loki to read, with which login, and which of its lines."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from requests.auth import HTTPBasicAuth

from mcpsight.backends.loki import Loki
from mcpsight.settings import SettingsError
from mcpsight.watch.delivery import parse_url

SELECTOR = '{job="mcp_debug"}'
PASSWORD_VARIABLE = "MCPSIGHT_LOKI_PASSWORD"
# A Loki that hangs also holds up the probes' verdicts, which pass through the same thread.
_TIME_LIMIT = 20


class LokiSource(NamedTuple):
    loki: Loki
    selector: str
    tenant: str | None = None

    def narrowed(self, matchers: str) -> str:
        return f"{{{matchers}, {self.selector[1:]}"

    @property
    def events(self) -> str:
        """What the evaluator needs. A Loki that lacks our labels gives more, and that is skipped when it is read."""
        needed = self.narrowed('direction!="request", event!~"log|notification|diagnosis"')
        return f'{needed} |= "timestamp"'


def source(
    url: str,
    selector: str | None = None,
    tenant: str | None = None,
    user: str | None = None,
    password_file: Path | None = None,
) -> LokiSource:
    example = "http://localhost:3100"
    parts = parse_url("--loki", url.strip(), ("http", "https"), example)
    if parts.query or parts.fragment or "@" in parts.path:  # A password that was not encoded ends up there.
        raise SettingsError(f"--loki must be a URL such as {example}. Percent-encode any / ? # or @ in a password.")
    selector = (selector or SELECTOR).strip()
    if not re.match(r"\{\s*\w.*\}", selector, re.DOTALL):
        raise SettingsError(f"--loki-selector must be a LogQL log query, such as '{SELECTOR}'.")
    if tenant and not re.fullmatch("[!-~]+", tenant):
        raise SettingsError("--loki-tenant must be a tenant's id, or several with | between them.")
    user = user or unquote(parts.username or "")
    password = _read(password_file) if password_file else os.environ.get(PASSWORD_VARIABLE, "").strip()
    password = password or unquote(parts.password or "")
    if password and not user:
        raise SettingsError("Loki's password needs a user. Name one with --loki-user.")
    # The URL that a shipper pushes to is the one that people have at hand.
    path = re.sub(r"/loki/api/v1(/\w*)?/*$", "", parts.path)
    loki = Loki(
        f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}",
        "Loki",
        login=HTTPBasicAuth(_as_sent(user), _as_sent(password)) if user else None,
        headers={"X-Scope-OrgID": tenant} if tenant else None,
        advice="Check that it runs, and the --loki options.",
        timeout=_TIME_LIMIT,
    )
    return LokiSource(loki, selector, tenant)


def _as_sent(text: str) -> bytes:
    return text.encode(errors="replace")


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise SettingsError(f"cannot read {path}: {error.strerror}. Check --loki-password-file.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{path} is not UTF-8. Save the password again as UTF-8.") from None
