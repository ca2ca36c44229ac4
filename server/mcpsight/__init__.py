"""See which MCP tool call failed, looped or hung. docs/architecture.md shows how the parts fit."""

# Importing `typing` would add to the start of every wrapped server.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from mcpsight.record.instrumentation import instrument
    from mcpsight.record.json_formatter import JsonFormatter

__all__ = ["JsonFormatter", "instrument"]


def __getattr__(name: str) -> object:
    if name == "instrument":
        from mcpsight.record.instrumentation import instrument

        return instrument
    if name == "JsonFormatter":
        from mcpsight.record.json_formatter import JsonFormatter

        return JsonFormatter
    raise AttributeError(f"module 'mcpsight' has no attribute {name!r}")
