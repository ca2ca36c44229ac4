"""Turns what a tap knows about a caller into the `user`, `tenant`, `client` and `tags` of events."""

from collections.abc import Mapping
from itertools import islice

from mcpsight.hashing import hashed_user
from mcpsight.privacy import printable
from mcpsight.record.protocol.calls import Attribution, Caller
from mcpsight.setting_values import MAX_TAG_CHARACTERS, MAX_TAGS

_LONGEST_NAME = 128
_LONGEST_TAG_NAME = 32


class Callers:
    def __init__(self, tags: Mapping[str, str], key: bytes) -> None:
        self.anonymous = Attribution(tags=dict(tags) or None)
        self._key = key
        self._last: tuple[Caller | None, str | None, Attribution] = None, None, self.anonymous

    def attribution(self, caller: Caller | None, client: str | None) -> Attribution:
        last_caller, last_client, attribution = self._last
        if caller != last_caller or client != last_client:
            attribution = self._bounded(caller or Caller(), client)
            self._last = caller, client, attribution
        return attribution

    def _bounded(self, caller: Caller, client: str | None) -> Attribution:
        user = _text(caller.user, _LONGEST_NAME)
        if user is None and caller.subject:
            user = hashed_user(self._key, caller.subject)
        tags = self.anonymous.tags
        if caller.tags:
            given = (
                (_text(name, _LONGEST_TAG_NAME), _text(value, MAX_TAG_CHARACTERS))
                for name, value in caller.tags.items()
            )
            merged = (tags or {}) | {name: value for name, value in islice(given, 4 * MAX_TAGS) if name and value}
            tags = dict(islice(merged.items(), MAX_TAGS)) or None
        return Attribution(user, _text(caller.tenant, _LONGEST_NAME), client, tags)


def _text(value: str | None, limit: int) -> str | None:
    return printable(value.strip()[:limit])[:limit] or None if value else None
