"""Each server's tool definitions, kept in the home folder from one session to the next."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

from mcpsight.hashing import digest
from mcpsight.log.home import locked
from mcpsight.record.detectors.drift import Known


@contextmanager
def known_tools(home: Path, server_key: str) -> Iterator[Known]:
    """A server's tools as earlier sessions saw them. Losing them costs one finding, so no fault is raised."""
    name = f"tools/{digest(server_key, 16)}.json"
    known: Known = {}
    file, stored = None, b""
    with ExitStack() as stack:
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            # Whoever holds the lock is comparing the same list, and may be stopped for ever.
            file = stack.enter_context(locked(home, name, wait=False))
            stored = file.read()
            known = msgspec.json.decode(stored, type=Known)
        yield known
        if file and (updated := msgspec.json.encode(known)) != stored:
            with suppress(OSError):
                file.truncate(0)
                file.write(updated)
