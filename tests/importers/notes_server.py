"""A small server for real clients to call."""

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("notes", version="1.2")


@server.tool()
def read_note(title: str) -> str:
    """Reads one note."""
    if title != "groceries":
        raise ToolError(f"No note is titled '{title}'")
    return "oat milk, Tr0ub4dor"


@server.tool()
def count_notes(limit: int) -> str:
    """Counts notes."""
    return "Error: the database is locked" if limit == 0 else str(limit)


@server.tool(structured_output=False)
def export_notes() -> str:
    """Every note."""
    return "".join(f"note {number} of many\n" for number in range(20_000))


@server.tool()
def delete_note(title: str) -> str:
    """Deletes one note."""
    return "deleted"


server.run()
