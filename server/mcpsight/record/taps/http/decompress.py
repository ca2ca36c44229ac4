"""Undoes a body's `Content-Encoding` for our copy, a small piece at a time, however far it expands."""

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import brotli  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_PIECE = 256 * 1024
# Memory is bounded anyway. These bound the time that a few bytes can cost.
_FREE_BYTES, _MAX_RATIO = 256 * 1024 * 1024, 100
_MAX_CODINGS = 2

Step = Callable[[bytes], Iterable[bytes]]


class UnreadableError(Exception):
    """Its text is ours, never a peer's."""


class Decompressor:
    def __init__(self, content_encoding: str) -> None:
        codings = [
            name for word in content_encoding.lower().split(",") if (name := word.strip()) not in ("", "identity")
        ]
        self._known = len(codings) <= _MAX_CODINGS and all(name in _STEPS for name in codings)
        self._steps = [_STEPS[name]() for name in reversed(codings)] if self._known else []
        self._allowance = _FREE_BYTES

    def feed(self, chunk: bytes) -> Iterable[bytes]:
        if not self._known:
            raise UnreadableError("an unknown Content-Encoding")
        self._allowance += _MAX_RATIO * len(chunk)
        return self._through(self._steps, chunk) if self._steps else (chunk,)

    def _through(self, steps: list[Step], chunk: bytes) -> Iterator[bytes]:
        try:
            for piece in steps[0](chunk):
                self._allowance -= len(piece)
                if self._allowance < 0:
                    raise UnreadableError("a body that expands too far")
                yield from self._through(steps[1:], piece) if steps[1:] else (piece,)
        except (zlib.error, brotli.error, zstd.ZstdError):
            raise UnreadableError("a body that does not decompress") from None


class _Members:
    """For zlib's and zstd's decompressors, each of which reads one member of a series."""

    def __init__(self, make: Callable[[bytes], Any]) -> None:
        self._make = make
        self._member: Any = None

    def __call__(self, data: bytes) -> Iterator[bytes]:
        piece = b""
        while data or (self._member and len(piece) == _PIECE):
            self._member = member = self._member or self._make(data)
            yield (piece := member.decompress(data, _PIECE))
            data = member.unused_data if member.eof else getattr(member, "unconsumed_tail", b"")
            if member.eof:
                self._member = None


def _inflater(start: bytes) -> Any:
    # `deflate` should have zlib's header, and some servers leave that out.
    return zlib.decompressobj(zlib.MAX_WBITS if start[0] & 0x0F == zlib.DEFLATED else -zlib.MAX_WBITS)


def _unbrotli(decompressor: Any, data: bytes) -> Iterator[bytes]:
    while piece := decompressor.process(data, output_buffer_limit=_PIECE):
        yield piece
        data = b""


_STEPS: dict[str, Callable[[], Step]] = {
    **dict.fromkeys(["gzip", "x-gzip"], lambda: _Members(lambda _: zlib.decompressobj(16 + zlib.MAX_WBITS))),
    "deflate": lambda: _Members(_inflater),
    "zstd": lambda: _Members(lambda _: zstd.ZstdDecompressor()),
    "br": lambda: partial(_unbrotli, brotli.Decompressor()),
}
