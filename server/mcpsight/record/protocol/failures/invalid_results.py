"""Says why a strict client must reject a reply that claims success. The official SDKs' clients do."""

from typing import Any

from mcpsight.record.protocol.messages import Json, object_at
from mcpsight.record.protocol.quick_schema import plainly_fits
from mcpsight.record.protocol.schema import ALL_ARGUMENTS, invalid_fields

_LARGEST_CHECKED_SLOWLY = 32 * 1024
_REQUIRED_OF_A_BLOCK: dict[str, dict[str, type]] = {
    "text": {"text": str},
    "image": {"data": str, "mimeType": str},
    "audio": {"data": str, "mimeType": str},
    "resource": {"resource": dict},
    "resource_link": {"uri": str, "name": str},
}


def flaw_in_result(result: Json, output_schema: Any, size: int) -> str | None:
    content = result.get("content")
    if type(content) is not list:
        if content is not None or result.keys() - {"_meta", "isError", "resultType"}:
            return "The result has no content list"
    else:
        for block in content:
            if flaw := _flaw_in_block(block):
                return flaw
    if type(result.get("isError") or False) is not bool:
        return "The result's isError is not a boolean"
    return _flaw_in_structure(result, output_schema, size) if output_schema else None


def _flaw_in_block(block: Any) -> str | None:
    kind = block.get("type") if type(block) is dict else None
    if type(kind) is not str or kind not in _REQUIRED_OF_A_BLOCK:
        return "A content block has no valid type"
    for name, wanted in _REQUIRED_OF_A_BLOCK[kind].items():
        if type(block.get(name)) is not wanted:
            return f"A content block of type {kind} has no valid {name}"
    return None


def _flaw_in_structure(result: Json, schema: Any, size: int) -> str | None:
    structured = result.get("structuredContent")
    if structured is None:
        is_allowed = "structuredContent" in result and object_at(schema).get("type") != "object"
        return None if is_allowed else "The tool has an outputSchema, but its result has no structuredContent"
    fits = plainly_fits(schema, structured)
    if fits or (fits is None and size > _LARGEST_CHECKED_SLOWLY):
        return None
    declared = {ALL_ARGUMENTS, *object_at(schema, "properties")}
    # A key that the schema does not name may be data.
    for name, rule in invalid_fields(schema, structured, lambda name: name if name in declared else "*").items():
        return f"The result breaks the tool's outputSchema: {'' if name == ALL_ARGUMENTS else name + ': '}{rule}"
    return None


def flaw_in_introduction(method: str, result: Json) -> str | None:
    """Of a handshake or a listing. One bad entry makes a client reject the whole list."""
    if method == "initialize" and not isinstance(result.get("protocolVersion"), str):
        return "The result has no protocolVersion"
    if method != "tools/list":
        return None
    tools = result.get("tools")
    if not isinstance(tools, list):
        return "The result has no tools list"
    is_whole = all(
        isinstance(object_at(tool).get("name"), str) and isinstance(tool.get("inputSchema"), dict) for tool in tools
    )
    return None if is_whole else "A listed tool has no name or no inputSchema"
