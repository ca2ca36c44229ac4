"""A view's URL, which holds all of its state."""

from collections.abc import Mapping
from urllib.parse import urlencode

from mcpsight.model.calls import Call
from mcpsight.query.browsing.paging import Paging
from mcpsight.query.selection import Selection

_FILTERS = Selection._fields
_PLACE_IN_LIST = ("page", "up_to", "list_page", "list_up_to")
_LAST_PAGE = 10**9


class AddressError(Exception):
    """The address names no view. The message says why."""


class Address:
    def __init__(self, parameters: Mapping[str, str]) -> None:
        self._parameters = dict(parameters)

    def __contains__(self, name: str) -> bool:
        return name in self._parameters

    def get(self, name: str) -> str | None:
        return self._parameters.get(name) or None

    @property
    def view(self) -> str:
        return self.get("view") or "overview"

    @property
    def filters(self) -> dict[str, str]:
        return {name: value for name in _FILTERS if (value := self.get(name))}

    def selection(self) -> Selection:
        try:
            return Selection.parse(self.get("since"), self.get("until"), self.get("server"), self.get("tool"))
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

    def but(self, **changes: object) -> str:
        """This view with some parameters changed, or with None removed."""
        return _url(self._parameters | changes)

    def anew(self, **changes: object) -> str:
        """Like `but`, and from the start of its lists."""
        return self.but(**dict.fromkeys(_PLACE_IN_LIST) | changes)

    def to_call(self, call: Call) -> str:
        if call.chain_id and call.step is not None:
            return self.to("chain", chain=call.chain_id, step=call.step)
        return self.to(
            "call", started=call.started, of=call.method or call.tool_name, id=call.span_id or call.request_id
        )


def _url(parameters: Mapping[str, object]) -> str:
    return "?" + urlencode({name: value for name, value in parameters.items() if value is not None}, errors="replace")
