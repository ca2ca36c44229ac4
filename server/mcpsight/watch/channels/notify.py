"""A channel named by an Apprise URL. The URL is a secret, so none of Apprise's own words are shown."""

import logging
import re
from importlib.util import find_spec
from typing import Any, cast

from mcpsight.hashing import digest
from mcpsight.settings import SettingsError
from mcpsight.watch.alerts.notices import Notice, NoticeText
from mcpsight.watch.delivery import UndeliveredError

_TYPES = {"critical": "failure", "warning": "warning", "resolved": "success", "expired": "info"}
# Apprise passes text to Discord and Mattermost, and a title to Teams, as it is. These begin a mention or a link.
_MARKUP = re.compile(r"@(?=\S)|\](?=\()|<(?=[!#]|\w+:)")
_ZERO_WIDTH_SPACE = "\u200b"


class Notify:
    def __init__(self, url: str, number: int) -> None:
        if find_spec("apprise") is None:
            raise SettingsError("notify needs the [notify] extra. In mcpsight's clone, run: pip install '.[notify]'")
        import apprise

        log = logging.getLogger("apprise")
        log.propagate, log.handlers = False, [logging.NullHandler()]
        asset = apprise.AppriseAsset(app_id="mcpsight", app_desc="mcpsight", image_url_mask="", image_url_logo="")
        if not (service := apprise.Apprise.instantiate(url, asset=asset)):
            raise SettingsError(
                f"URL {number} of notify is not one that Apprise can use. See its list of services for the form, "
                "such as discord://WEBHOOK_ID/WEBHOOK_TOKEN or jsons://HOST/PATH."
            )
        self._service = cast(Any, service)
        self.name = f"notify {number} ({self._service.service_name})"
        self._service.redirects = False  # A redirect would carry the message, and any login, somewhere else.
        self._is_pager = hasattr(service, "dedup") and hasattr(service, "action")
        self.takes_digests = not self._is_pager
        if self._is_pager and "action=" not in url:
            self._service.action = "map"  # Or "Resolved" would page somebody again.
        self._has_own_key = self._is_pager and bool(self._service.dedup)
        self._apprise = apprise.Apprise(self._service, asset=asset)

    def send(self, message: NoticeText, about: Notice) -> None:
        title, body = (_MARKUP.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text) for text in message)
        if self._is_pager and not self._has_own_key:
            self._service.dedup = digest(about.key or title + body, 16)
        # A pager's incident must be closed, or the alert's return would page nobody.
        kind = _TYPES.get("resolved" if self._is_pager and about.resolved else about.status, "info")
        if not self._apprise.notify(body, title, notify_type=kind, body_format="text"):
            raise UndeliveredError("it refused the message, or cannot be reached; try its URL with `apprise -vv`")
