"""Says which arguments broke a tool's schema, and never what they held.

The schema is a stranger's. Only keywords that cost a bounded amount are run: no regular expression,
no fetched `$ref`, and no more than a fixed number of steps.
"""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache, lru_cache, partial
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from mcpsight.privacy import MASK, short_name
from mcpsight.record.protocol.messages import canonical, json_type, object_at
from mcpsight.record.protocol.quick_schema import plainly_fits

if TYPE_CHECKING:
    from jsonschema import ValidationError

ALL_ARGUMENTS = "(arguments)"
_MAX_FIELDS = 20
_MAX_WORK = 20_000
_MAX_SCHEMA_BYTES = 256 * 1024

_LIMITS = {
    "minimum": "must be at least {}",
    "maximum": "must be at most {}",
    "exclusiveMinimum": "must be more than {}",
    "exclusiveMaximum": "must be less than {}",
    "minLength": "must have a length of at least {}",
    "maxLength": "must have a length of at most {}",
    "minItems": "must have a length of at least {}",
    "maxItems": "must have a length of at most {}",
    "const": "must be {}",
    "enum": "must be one of {}",
}
_STRUCTURE = (
    "type",
    "required",
    "properties",
    "additionalProperties",
    "items",
    "prefixItems",
    "allOf",
    "anyOf",
)
_ALLOWS_OTHER_NAMES = frozenset({"patternProperties", "allOf", "anyOf", "oneOf", "$ref", "if", "dependentSchemas"})
_UNORDERED = frozenset({"required", "enum", "type", "allOf", "anyOf", "oneOf"})
_DEEPEST = 64

_work = ContextVar[int]("steps that the running validation has taken")


def unknown_names(schema: Any, names: Iterable[str]) -> list[str]:
    """Those of the arguments' names that the schema does not have. Empty if it invites names of the caller's choice."""
    declared = schema.get("properties") if isinstance(schema, dict) else None
    if not isinstance(declared, dict):
        return []
    unknown = [name for name in names if name not in declared and MASK not in name]
    if unknown and (schema.get("additionalProperties", False) is not False or schema.keys() & _ALLOWS_OTHER_NAMES):
        return []
    return unknown[:_MAX_FIELDS]


def in_fixed_order(definition: Any, depth: int = 0) -> Any:
    """A tool's definition with each list sorted whose order means nothing. A server may build those from a set."""
    if depth > _DEEPEST or not isinstance(definition, dict | list):
        return definition
    if isinstance(definition, list):
        return [in_fixed_order(member, depth + 1) for member in definition]
    ordered = {key: in_fixed_order(value, depth + 1) for key, value in definition.items()}
    for key in _UNORDERED & ordered.keys():
        if isinstance(ordered[key], list):
            ordered[key] = sorted(ordered[key], key=canonical)
    return ordered


def invalid_fields(schema: Any, arguments: Any, stored_as: Callable[[str], str]) -> dict[str, str]:
    """Argument name → the rule it broke. Empty if none did, or if the schema cannot be judged."""
    fields: dict[str, str] = {}
    if not isinstance(schema, dict) or plainly_fits(schema, arguments) or len(canonical(schema)) > _MAX_SCHEMA_BYTES:
        return fields
    try:
        for error in islice(_errors(schema, {} if arguments is None else arguments), 5 * _MAX_FIELDS):
            for name, rule in _explain(_most_telling(error)):
                if len(fields) < _MAX_FIELDS:
                    fields.setdefault(stored_as(name) or '""', short_name(rule, 200) or "")
    except Exception:  # A malformed schema can raise anything. What was found before it still holds.
        return fields
    return fields


def _errors(schema: dict[str, Any], arguments: Any) -> Iterator["ValidationError"]:
    _work.set(0)
    errors: Iterator[ValidationError] = _validator_for(msgspec.json.encode(schema)).iter_errors(arguments)
    return errors


@lru_cache(maxsize=16)
def _validator_for(schema: bytes) -> Any:
    return _validator_class()(_without_unsafe_keywords(msgspec.json.decode(schema)))


@cache
def _validator_class() -> Callable[[Any], Any]:
    # Imported here because it doubles the recorder's memory, and most sessions never need it.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    known = Draft202012Validator.VALIDATORS
    keywords = {name: _metered(known[name]) for name in (*_LIMITS, *_STRUCTURE, "$ref")}
    # With patterns left out, two branches may both match a value that is valid.
    keywords["oneOf"] = keywords["anyOf"]
    created = validators.create({}, keywords, type_checker=Draft202012Validator.TYPE_CHECKER)
    return partial(created, registry=Registry())


def _metered(check: Callable[..., Any]) -> Callable[..., Any]:
    def run(validator: Any, rule: Any, instance: Any, parent: Any) -> Any:
        _work.set(_work.get() + 1 + (len(rule) // 8 if isinstance(rule, list | dict) else 0))
        if _work.get() > _MAX_WORK:
            raise TimeoutError
        for error in check(validator, rule, instance, parent) or ():
            _work.set(_work.get() + len(error.message) // 256)  # The library prints the whole value into each message.
            yield error

    return run


def _without_unsafe_keywords(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_without_unsafe_keywords(member) for member in schema]
    if not isinstance(schema, dict):
        return schema
    # `$schema` would switch to a stock validator, and `additionalProperties` runs `patternProperties`.
    dropped = {"$schema", "additionalProperties"} if "patternProperties" in schema else {"$schema"}
    # In older drafts these have another form and meaning.
    dropped |= {key for key in ("exclusiveMinimum", "exclusiveMaximum") if isinstance(schema.get(key), bool)}
    if isinstance(schema.get("items"), list):
        dropped.add("items")
    if schema.get("nullable") is True:
        dropped.add("type")
    return {key: _without_unsafe_keywords(value) for key, value in schema.items() if key not in dropped}


def _most_telling(error: "ValidationError") -> "ValidationError":
    """Of a choice, the only branch that has the right type, as with an optional number out of range."""
    while error.context:
        mistyped = {inner.relative_schema_path[0] for inner in error.context if _is_mistyped(inner)}
        rest = [inner for inner in error.context if inner.relative_schema_path[0] not in mistyped]
        if len({inner.relative_schema_path[0] for inner in rest}) != 1:
            break
        error = rest[0]
    return error


def _is_mistyped(error: "ValidationError") -> bool:
    return error.validator == "type" and not error.relative_path


def _explain(error: "ValidationError") -> Iterator[tuple[str, str]]:
    path = list(error.absolute_path)
    instance: Any = error.instance
    expected: Any = error.validator_value
    if error.validator == "required":
        problems = [([*path, name], "required, but missing") for name in expected if name not in instance]
    elif error.validator == "additionalProperties":
        declared = object_at(error.schema, "properties")
        problems = [([*path, name], "not in the schema") for name in instance if name not in declared]
    else:
        problems = [(path, _rule(error))]
    # Below the top level a key is named only if the schema names it: others may be data.
    named = {*error.absolute_schema_path, *(expected if error.validator == "required" else ())}
    for place, rule in problems[:_MAX_FIELDS]:
        inner = ".".join(str(step) if isinstance(step, int) or step in named else "*" for step in place[1:])
        yield str(place[0]) if place else ALL_ARGUMENTS, f"{inner}: {rule}" if inner else rule


def _rule(error: "ValidationError") -> str:
    if error.validator in _LIMITS:
        return _LIMITS[str(error.validator)].format(canonical(error.validator_value).decode())
    branches = error.context or [error]
    if all(inner.validator == "type" and inner.instance is error.instance for inner in branches):
        wanted: list[Any] = [inner.validator_value for inner in branches]
        types = [name for some in wanted for name in (some if isinstance(some, list) else [some])]
        return f"expected {' or '.join(dict.fromkeys(types))}, got {json_type(error.instance)}"
    return "matches none of the allowed forms"
