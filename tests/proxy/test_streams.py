"""The parts that read bytes, wherever the chunks are cut."""

import gzip
import zlib
from itertools import pairwise

import brotli
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpsight.record.protocol.sse import EventFramer
from mcpsight.record.taps.http import wire
from mcpsight.record.taps.http.decompress import Decompressor, UnreadableError, zstd
from mcpsight.record.taps.http.endpoint import EndpointRewriter
from mcpsight.record.taps.http.target import without_origin

CUTS = st.lists(st.integers(0, 200))
LINE_ENDS = st.sampled_from(["\n", "\r\n", "\r"])
COMPRESSORS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": lambda data: brotli.compress(data, quality=1),
    "zstd": zstd.compress,
    "gzip, BR": lambda data: brotli.compress(gzip.compress(data)),
    "Deflate": lambda data: zlib.compress(data, wbits=-15),
    "x-gzip": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]),
    "identity, zstd": lambda data: zstd.compress(data[:9]) + zstd.compress(data[9:]),
}


def cut(data, places):
    return [data[start:end] for start, end in pairwise([0, *sorted(places), None])]


@given(CUTS, LINE_ENDS)
def test_events_are_framed_as_the_standard_says(places, line_end):
    text = "\ufeffid: 1\nretry: 500\ndata\n\n: note\n\ndata:안녕\u2028\x85\ndata:  b\nevent: x\n"
    text += "who: cares\n\ndata: unended\n"
    framer = EventFramer()

    events = [event for chunk in cut(text.replace("\n", line_end).encode(), places) for event in framer.feed(chunk)]

    assert [(event.name, event.data.data.decode(), event.id, event.retry) for event in events] == [
        (b"message", "", b"1", 0.5),
        (b"x", "안녕\u2028\x85\n b", None, None),
    ]


def test_after_lost_bytes_framing_resumes_at_the_next_event():
    framer = EventFramer()
    framer.feed(b"data: first ha")
    framer.skip()

    assert [event.data.data for event in framer.feed(b"other half\n\ndata: whole\n\n")] == [b"whole"]


@given(CUTS, LINE_ENDS, st.sampled_from(["event: endpoint\ndata: {}\n\n", "data:{}\nevent:endpoint\n\n"]))
def test_only_the_endpoint_is_rewritten(places, line_end, form):
    def text(endpoint):
        whole = f": hi\nevent: link\ndata: http://a.test/\n\n{form.format(endpoint)}data: {{}}\n\ndata: hal"
        return whole.replace("\n", line_end).encode()

    rewriter = EndpointRewriter()

    passed = b"".join(map(rewriter.feed, cut(text("https://a.test:8/in?s=1"), places)))

    assert passed == text("/in?s=1")


@pytest.mark.parametrize(
    ("reference", "local"),
    [
        ("http://u:p@a.test", "/"),
        ("//a.test?q", "/?q"),
        ("HTTPS:\\\\a.test\\in", "/in"),
        ("http://a.test//b.test/", "/.//b.test/"),
        ("in?to=http://a.test/", "in?to=http://a.test/"),
    ],
)
def test_a_url_loses_its_origin(reference, local):
    assert without_origin(reference) == local


@pytest.mark.parametrize("coding", COMPRESSORS)
@given(places=CUTS, size=st.sampled_from([10, 2**18, 2**18 + 9, 2**20 + 1]))
def test_every_coding_is_undone(coding, places, size):
    plain, decompressor = (b"0123456789" * 2**17)[:size], Decompressor(coding)

    pieces = [piece for chunk in cut(COMPRESSORS[coding](plain), places) for piece in decompressor.feed(chunk)]

    assert b"".join(pieces) == plain


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_a_bomb_comes_out_in_small_pieces_and_only_so_far(coding, monkeypatch):
    monkeypatch.setattr("mcpsight.record.taps.http.decompress._FREE_BYTES", 2**22)
    sizes = []

    with pytest.raises(UnreadableError, match="expands too far"):
        sizes.extend(map(len, Decompressor(coding).feed(COMPRESSORS[coding](bytes(2**25)))))

    assert max(sizes) <= 2**20


@given(CUTS, st.lists(st.binary(min_size=1, max_size=40), max_size=5), st.sampled_from([b"", b"X-Sum: 1\r\n"]))
def test_a_chunked_body_comes_out_whole_and_ends_where_it_should(places, parts, trailer):
    framed = b"".join(map(wire.chunk, parts)) + b"0;last=yes\r\n" + trailer + b"\r\n"
    body, payload, rest = wire.Body(None, is_chunked=True), b"", b""

    for piece in cut(framed + b"GET /next", places):
        if body.has_ended:
            rest += piece
        else:
            payload += body.feed(piece)
            rest = body.rest

    assert (payload, rest) == (b"".join(parts), b"GET /next")


@pytest.mark.parametrize(
    "fields",
    [
        b"Content-Length: 1\r\nContent-Length: 2",
        b"Content-Length: -1",
        b"Content-Length: 1\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding: gzip",
        b"Content-Length : 1",
        b"X-One: 1\rX-Two: 2",
        b"X-Folded: 1\r\n 2",
    ],
)
def test_a_request_that_two_parsers_might_read_differently_is_refused(fields):
    with pytest.raises(wire.NotHttpError):
        wire.request_head(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n" + fields + b"\r\n\r\n")
