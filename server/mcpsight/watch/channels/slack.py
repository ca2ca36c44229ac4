"""A Slack incoming webhook."""

import html
from http import HTTPStatus

import msgspec

from mcpsight.watch.alerts.notices import Notice, NoticeText
from mcpsight.watch.delivery import UndeliveredError, parse_url, post

_TIME_LIMIT = 10
_WEBHOOK_IS_GONE = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
# Without these Slack would format a stranger's names, and turn them into links.
_AS_PLAIN_TEXT = {"mrkdwn": False, "parse": "none", "unfurl_links": False, "unfurl_media": False}


class Slack:
    name = "slack"

    def __init__(self, webhook: str) -> None:
        parse_url("slack_webhook", webhook, ("https", "http"), "https://hooks.slack.com/services/…")
        self._webhook = webhook

    def send(self, message: NoticeText, about: Notice) -> None:
        text = html.escape("\n".join(message), quote=False)
        body = msgspec.json.encode({"text": text, **_AS_PLAIN_TEXT})
        try:
            post(self._webhook, body, {"Content-Type": "application/json"}, _TIME_LIMIT)
        except UndeliveredError as failure:
            if failure.status in _WEBHOOK_IS_GONE:
                raise UndeliveredError(f"{failure}; check that the webhook and its channel still exist") from None
            raise
