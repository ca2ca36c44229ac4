"""Turns a JSON schema into a type that msgspec checks in C. jsonschema is slow, and takes megabytes."""

from itertools import count
from typing import Annotated, Any, Literal, Union

import msgspec

from mcpsight.record.protocol.messages import object_at

_MOST_PARTS = 1000
_MOST_KEPT = 1024
_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool, "null": None}
_NUMBER_LIMITS = {"minimum": "ge", "maximum": "le", "exclusiveMinimum": "gt", "exclusiveMaximum": "lt"}
_LIMITS = {
    "integer": _NUMBER_LIMITS,
    "number": _NUMBER_LIMITS,
    "string": {"minLength": "min_length", "maxLength": "max_length"},
    "array": {"minItems": "min_length", "maxItems": "max_length"},
}
_NEEDS_A_TYPE = {
    "properties",
    "required",
    "additionalProperties",
    "items",
    *_NUMBER_LIMITS,
    *_LIMITS["string"],
    *_LIMITS["array"],
}

_types: dict[int, tuple[Any, Any]] = {}
"""By the id of a schema, which is held here so that its id stays its own."""


def plainly_fits(schema: Any, value: Any) -> bool | None:
    """True only if `value` is valid. False if it may not be, and None if the schema is beyond this check."""
    known = _types.get(id(schema))
    if known is None:
        if len(_types) >= _MOST_KEPT:
            _types.clear()
        known = _types[id(schema)] = schema, _Translation(schema).whole()
    if known[1] is None:
        return None
    try:
        msgspec.convert(value, known[1])
    except (msgspec.ValidationError, RecursionError):
        return False
    return True


class _Translation:
    def __init__(self, root: Any) -> None:
        self._root = root
        self._parts = count()

    def whole(self) -> Any:
        try:
            whole = self._type_of(self._root)
            msgspec.json.Decoder(whole)
        except Exception:  # A stranger's schema can raise anything, and msgspec refuses a choice between two objects.
            return None
        return whole

    def _type_of(self, schema: Any) -> Any:
        if schema is True:
            return Any
        choices = schema.get("anyOf") or schema.get("oneOf")
        is_indirect = choices or "$ref" in schema
        if next(self._parts) > _MOST_PARTS or schema.keys() & {"allOf", "prefixItems"}:
            raise NotImplementedError
        is_typed = "type" in schema
        if (is_typed and is_indirect) or (not is_typed and schema.keys() & _NEEDS_A_TYPE):
            raise NotImplementedError
        if "$ref" in schema:
            _, section, name = schema["$ref"].split("/")
            return self._type_of(self._root[section][name])
        if choices:
            return Union[tuple(map(self._type_of, choices))]  # noqa: UP007
        if "enum" in schema or "const" in schema:
            allowed = schema.get("enum") or [schema["const"]]
            plain = self._type_of({key: schema[key] for key in schema.keys() - {"enum", "const"}})
            return Literal[tuple(msgspec.convert(allowed, list[plain]))]  # type: ignore[valid-type]
        names = schema.get("type")
        if names is None:
            return Any
        return Union[tuple(self._named(name, schema) for name in ([names] if isinstance(names, str) else names))]  # noqa: UP007

    def _named(self, name: str, schema: dict[str, Any]) -> Any:
        if name == "object":
            return self._object(schema)
        plain = list[self._type_of(schema.get("items", True))] if name == "array" else _SCALARS[name]  # type: ignore[misc]
        limits = {ours: schema[theirs] for theirs, ours in _LIMITS.get(name, {}).items() if theirs in schema}
        return Annotated[plain, msgspec.Meta(**limits)] if limits else plain

    def _object(self, schema: dict[str, Any]) -> Any:
        required, others = schema.get("required", []), schema.get("additionalProperties", True)
        members = dict.fromkeys(required, others) | object_at(schema, "properties")
        if not members and others is not False:
            return dict[str, self._type_of(others)]  # type: ignore[misc]
        names = {f"f{number}": name for number, name in enumerate(members)}
        fields: list[Any] = [
            (field, self._type_of(members[name]), *(() if name in required else (None,)))
            for field, name in names.items()
        ]
        return msgspec.defstruct(
            "Object", fields, rename=names, kw_only=True, forbid_unknown_fields=others not in (True, {})
        )
