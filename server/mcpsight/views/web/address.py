"""A view's URL, which holds all of its state."""

from collections.abc import Iterable, Mapping
from urllib.parse import urlencode

from mcpsight.model.calls import Call
from mcpsight.query.browsing.paging import Paging
from mcpsight.query.selection import Selection

FILTERS = Selection._fields
NO_FILTERS = dict.fromkeys(FILTERS)
_PLACE_IN_LIST = ("page", "up_to", "list_page", "list_up_to")
_LAST_PAGE = 10**9


class AddressError(Exception):
    """The address names no view. The message says why."""


class Address:
    def __init__(self, parameters: Iterable[tuple[str, str]] = ()) -> None:
        self._parameters: dict[str, list[str]] = {}
        for name, value in parameters:
            self._parameters.setdefault(name, []).append(value)

    def __contains__(self, name: str) -> bool:
        return name in self._parameters

    def get(self, name: str) -> str | None:
        return self._parameters.get(name, [""])[-1] or None

    @property
    def tags(self) -> list[str]:
        return list(filter(None, self._parameters.get("tag", ())))

    @property
    def view(self) -> str:
        return self.get("view") or "overview"

    @property
    def filters(self) -> dict[str, str | list[str]]:
        return {name: value for name in FILTERS if (value := self.tags if name == "tag" else self.get(name))}

    def pairs(self, *names: str) -> list[tuple[str, str]]:
        """Those parameters, for a form's hidden fields."""
        return [(name, value) for name in names for value in self._parameters.get(name, ())]

    def pairs_except(self, *names: str) -> list[tuple[str, str]]:
        """The other parameters, from the start of the view's lists."""
        return self.pairs(*(name for name in self._parameters if name not in (*names, *_PLACE_IN_LIST)))

    def without(self, *names: str) -> "Address":
        return Address(self.pairs(*(name for name in self._parameters if name not in names)))

    def selection(self) -> Selection:
        since, until, server, tool, user, tenant, client, _ = map(self.get, FILTERS)
        try:
            return Selection.parse(since, until, server, tool, user, tenant, client, self.tags)
        except ValueError as problem:
            raise AddressError(problem) from None

    def number(self, name: str) -> float | None:
        try:
            return float(text) if (text := self.get(name)) else None
        except ValueError:
            raise AddressError(f"{name} must be a number.") from None

    def paging(self, size: int = 50, prefix: str = "") -> Paging:
        """`prefix` tells a view's second list from its first."""
        number = self.number(f"{prefix}page")
        if number is not None and not 1 <= number <= _LAST_PAGE:
            raise AddressError(f"{prefix}page must be a number from 1 to {_LAST_PAGE:,}.")
        return Paging(int(number or 1), size, self.number(f"{prefix}up_to"))

    def to(self, view: str, **more: object) -> str:
        """Another view, with the filters kept."""
        return _url({"view": view, **self.filters, **more})

    def unfiltered(self, view: str, **more: object) -> str:
        return _url({"view": view, **more})

    def but(self, **changes: object) -> str:
        """This view with some parameters changed, or with None removed."""
        return _url({**self._parameters, **changes})

    def anew(self, **changes: object) -> str:
        """Like `but`, and from the start of its lists."""
        return self.but(**dict.fromkeys(_PLACE_IN_LIST) | changes)

    def cleared(self) -> str:
        return self.anew(**NO_FILTERS)

    def to_span(self, chain_id: str | None, span_id: str | None, step: int | str | None = None) -> str:
        """One call. Two workers may give a chain the same step twice, so a step serves only where there is no span."""
        if not chain_id:
            return self.to("call", span=span_id)
        return self.to("chain", chain=chain_id, span=span_id or None, step=None if span_id else step)

    def to_call(self, call: Call) -> str:
        if call.span_id or (call.chain_id and call.step is not None):
            return self.to_span(call.chain_id, call.span_id, call.step)
        return self.to("call", started=call.started, of=call.method or call.tool_name, id=call.request_id)


def _url(parameters: Mapping[str, object]) -> str:
    given = {name: value for name, value in parameters.items() if value is not None}
    return "?" + urlencode(given, doseq=True, errors="replace")
