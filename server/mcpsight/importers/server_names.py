"""Finds the real name of a server that a client respelled for its model, as `team_notes` for `team-notes`."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mcpsight.importers.happenings import comparable
from mcpsight.importers.log_file import LogFile, changed_at
from mcpsight.importers.places import client_configs
from mcpsight.log.files import ReadError

_NEWEST_RECORDINGS = 60
_NEWEST_TRANSCRIPTS = 20
_END_OF_A_RECORDING = 256 * 1024
_NAME = rb'([^"\\\n]{1,128})'
_IN_A_RECORDING = re.compile(rb'"server": ?"%b"' % _NAME)
_IN_A_CONFIG = re.compile(rb'"%b"\s*:\s*\{|mcp_servers\.(?:"%b"|([\w-]+))' % (_NAME, _NAME))
_IN_A_TRANSCRIPT = re.compile(
    rb'"(?:server|attributionMcpServer)": ?"%b"|"displayName": ?"[^"(]+\(%b MCP Server\)' % (_NAME, _NAME)
)


class ServerNames(NamedTuple):
    """Where to look. The recordings come first, so that a server keeps the name that it has there."""

    recorded: frozenset[str]
    transcripts: tuple[Path, ...]

    @classmethod
    def of(cls, recordings: Sequence[Path], transcripts: Sequence[Path]) -> "ServerNames":
        newest = sorted(recordings, key=changed_at)[-_NEWEST_RECORDINGS:]
        recorded = frozenset(name for file in newest for name in _recorded_in(file))
        return cls(recorded, tuple(sorted(transcripts, key=changed_at, reverse=True)[:_NEWEST_TRANSCRIPTS]))

    def real_name(self, spelled: str, transcript: Path) -> str | None:
        for names in self._sources(transcript):
            if alike := sorted(name for name in names if _is_spelled(name, spelled)):
                return next((name for name in alike if name != spelled), spelled)
        return None

    def _sources(self, transcript: Path) -> Iterator[frozenset[str]]:
        yield self.recorded
        yield from (_named_in(file, changed_at(file), is_config=True) for file in client_configs())
        yield from (_named_in(file, changed_at(file), is_config=False) for file in (transcript, *self.transcripts))


def _is_spelled(name: str, spelled: str) -> bool:
    """Clients differ in which characters they replace, and all replace them with an underscore."""
    return comparable(name) == comparable(spelled) and all(b in (a, "_") for a, b in zip(name, spelled, strict=True))


def _recorded_in(recording: Path) -> set[str]:
    with suppress(OSError), recording.open("rb") as stream:
        stream.seek(max(0, recording.stat().st_size - _END_OF_A_RECORDING))
        return {name.decode(errors="replace") for name in set(_IN_A_RECORDING.findall(stream.read()))}
    return set()


@lru_cache(maxsize=64)
def _named_in(file: Path, _changed_at: float, is_config: bool) -> frozenset[str]:
    names: set[bytes] = set()
    with suppress(ReadError):
        for line in LogFile(file).lines():
            if is_config or b'erver"' in line or b"MCP Server)" in line:
                found = (_IN_A_CONFIG if is_config else _IN_A_TRANSCRIPT).finditer(line)
                names.update(match[match.lastindex or 0] for match in found)
    return frozenset(name.decode(errors="replace") for name in names)
