"""Sees through a dispatcher: the one tool by which a server runs the tools that it hides from its list."""

import re
from typing import Any

from mcpsight.record.protocol.messages import Json

_DISPATCHER = re.compile(r"(?:mcp[-_]?)?(?:call|execute|invoke|run|use)[-_]?(?:mcp[-_]?)?tool", re.IGNORECASE)
_NAME_KEYS = ("name", "tool", "tool_name", "toolName")
_ARGUMENT_KEYS = ("arguments", "args", "params", "parameters", "input", "tool_args", "tool_input")


def is_dispatcher(name: str) -> bool:
    return name.endswith("ool") and _DISPATCHER.fullmatch(name) is not None


def tool_called(params: Json) -> tuple[Any, Any]:
    """The name and arguments of the tool that a `tools/call` really runs."""
    name, arguments = params.get("name"), params.get("arguments")
    if not (isinstance(name, str) and is_dispatcher(name) and isinstance(arguments, dict)):
        return name, arguments
    name_key = next((key for key in _NAME_KEYS if key in arguments), "")
    arguments_key = next((key for key in _ARGUMENT_KEYS if key in arguments), "")
    inner_name, inner_arguments = arguments.get(name_key), arguments.get(arguments_key)
    # With any further argument, such as a server's name, the inner call is not the whole call.
    if arguments.keys() - {name_key, arguments_key} or not isinstance(inner_arguments, dict | None):
        return name, arguments
    return (inner_name, inner_arguments) if inner_name and isinstance(inner_name, str) else (name, arguments)
