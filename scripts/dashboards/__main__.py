import json
from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from . import chain, findings, overview, pipeline, requests, runbooks, tool, trends, users

ROOT = Path(__file__).parents[2]


def render() -> dict[str, str]:
    """Each dashboard's file name and text."""
    boards = [page.build() for page in (overview, tool, users, chain, findings, requests, trends, pipeline, runbooks)]
    return {
        f"{str(board.uid).removeprefix('mcp-')}.json": json.dumps(board, cls=JSONEncoder, indent=2) + "\n"
        for board in boards
    }


if __name__ == "__main__":
    for name, text in render().items():
        (ROOT / "grafana/dashboards" / name).write_text(text, encoding="utf-8", newline="\n")
