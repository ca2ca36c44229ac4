"""One client's file, read line by line. What cannot be understood is counted by name, and the rest is read."""

import gzip
import sys
import zlib
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache, partial
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from mcpsight.log.files import ReadError
from mcpsight.privacy import printable
from mcpsight.record.protocol.messages import parse_leniently

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

LONGEST_LINE = 256 * 2**20
_BUFFER_BYTES = 2**20
_MOST_NAMED = 50
_UNPACKERS: dict[str, Callable[[BinaryIO], BufferedIOBase]] = {
    ".gz": lambda stored: gzip.GzipFile(fileobj=stored),
    ".zst": zstd.ZstdFile,
}

Record = TypeVar("Record")


def changed_at(file: Path) -> float:
    try:
        return file.stat().st_mtime
    except OSError:  # Clients delete their old transcripts.
        return 0


def size_of(file: Path) -> int:
    try:
        return file.stat().st_size
    except OSError:  # Reading it will say why.
        return 0


class LogFile:
    def __init__(
        self,
        path: Path,
        progress: Callable[[int], None] = lambda _: None,
        find_server: Callable[[str, Path], str | None] = lambda *_: None,
    ) -> None:
        self.path = path
        self.not_understood: Counter[str] = Counter()
        self._progress = progress
        self.known_server = lru_cache(maxsize=1024)(lambda spelled: find_server(spelled, path))
        """The real name of the server that the client spells so for its model, if there is one."""

    def server_name(self, spelled: str) -> str:
        return (self.known_server(spelled) if "_" in spelled else None) or spelled

    def skip(self, what: str, name: object = "") -> None:
        described = f"{what} {printable(str(name)[:40])}".strip()
        is_new = described not in self.not_understood
        self.not_understood[what if is_new and len(self.not_understood) >= _MOST_NAMED else described] += 1

    def lines(self) -> Iterator[bytes]:
        try:
            with self.path.open("rb", _BUFFER_BYTES) as stored:
                stream = _UNPACKERS[self.path.suffix](stored) if self.path.suffix in _UNPACKERS else stored
                reported = unreported = 0
                for line in iter(partial(stream.readline, LONGEST_LINE), b""):
                    if (unreported := unreported + len(line)) > _BUFFER_BYTES:
                        if len(line) == LONGEST_LINE:
                            raise ReadError(f"{self.path} has a line of over {LONGEST_LINE >> 20} MiB.")
                        self._progress(stored.tell() - reported)
                        reported, unreported = stored.tell(), 0
                    yield line.removeprefix(BOM_UTF8)
                self._progress(stored.tell() - reported)
        except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
            raise ReadError(f"cannot read {self.path}: {getattr(error, 'strerror', None) or error}.") from None

    def decoded(self, data: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[Record]) -> Record | None:
        try:
            try:
                return decoder.decode(data)
            except msgspec.ValidationError:
                raise
            except ValueError:
                # JavaScript cuts a long text in the middle of an emoji, and writes the half that is left.
                return decoder.decode(msgspec.json.encode(parse_leniently(bytes(data))))
        except msgspec.ValidationError as error:
            self.skip("record with an unexpected form at", str(error).partition(" - at ")[2].strip("`") or "$")
        except (ValueError, RecursionError):
            if bytes(data).strip():
                self.skip("line that is not JSON")
        return None

    def time_of(self, timestamp: str | None) -> float | None:
        try:
            moment = datetime.fromisoformat(timestamp or "")
        except ValueError:
            moment = None
        if moment is None or not 2000 <= moment.year < 3000:
            self.skip("record with no usable time")
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

    def check_version(self, version: str | None, newest_major: int) -> None:
        major = (version or "0").partition(".")[0]
        if not major.isdecimal() or int(major[:9]) > newest_major:
            self.skip("transcript, read all the same, of unknown version", version)
