"""Prometheus' HTTP API, as far as the roll-ups use it."""

import struct
from collections.abc import Iterable
from typing import NamedTuple

from mcpsight.backends.api import MatrixAnswer, Series, Service

Labels = tuple[tuple[str, str], ...]
"""Sorted by name, and with no empty value."""

_WRITE_HEADERS = {
    "Content-Type": "application/x-protobuf",
    "Content-Encoding": "snappy",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}
_SAMPLES_A_REQUEST = 10_000


class RemoteSample(NamedTuple):
    labels: Labels
    millisecond: int
    value: float


def labelled(**labels: str) -> Labels:
    return tuple(sorted((name, value) for name, value in labels.items() if value))


class Prometheus(Service):
    def __init__(self, url: str) -> None:
        super().__init__("prometheus", url)

    def steps(self, query: str, since: int, until: int, step: int) -> list[Series]:
        """The query's value at the end of each step."""
        response = self.request("/api/v1/query_range", query=query, start=since + step, end=until, step=step)
        return self.decoded(response, MatrixAnswer).data.result

    def samples(self, name: str, since: int, until: int) -> list[Series]:
        response = self.request("/api/v1/query", query=f"{name}[{until - since}s]", time=until)
        return self.decoded(response, MatrixAnswer).data.result

    def write(self, samples: list[RemoteSample]) -> None:
        for first in range(0, len(samples), _SAMPLES_A_REQUEST):
            message = _write_request(samples[first : first + _SAMPLES_A_REQUEST])
            self.request("/api/v1/write", body=_as_snappy(message), headers=_WRITE_HEADERS)


# Remote write is three small protobuf messages in a snappy block. Libraries for those would be two compiled
# dependencies for every user of the package, and only this service needs them.
def _write_request(samples: Iterable[RemoteSample]) -> bytes:
    def series(sample: RemoteSample) -> bytes:
        labels = (_field(1, _field(1, name.encode()) + _field(2, value.encode())) for name, value in sample.labels)
        point = b"\x09" + struct.pack("<d", sample.value) + b"\x10" + _varint(sample.millisecond)
        return _field(1, b"".join(labels) + _field(2, point))

    return b"".join(map(series, samples))


def _field(number: int, content: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _as_snappy(message: bytes) -> bytes:
    """One uncompressed literal, with a four-byte length."""
    return _varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
