"""What the proxy takes for HTTP, and where it says that a message ends."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcpsight.record.taps.http.wire import LAST_CHUNK, Body, NotHttpError, RequestHead, ResponseHead, chunk


@pytest.mark.parametrize(
    "lines",
    [
        b"Content-Length: 1\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding: chunked\r\nContent-Length: 1",
        b"Transfer-Encoding:\r\nContent-Length: 1",
        b"Content-Length: 1\r\nContent-Length: 2",
        b"Content-Length: 1\r\nContent-Length: 1",
        b"Content-Length: 1, 1",
        b"Content-Length: +1",
        b"Content-Length: " + b"9" * 30,
        b"Content-Length : 1",
        b"Content-Length:",
        b"Transfer-Encoding: gzip, chunked",
        b"Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked",
        b"Transfer-Encoding: identity",
        b"X: a\r\n Content-Length: 1",
        b"X: a\rContent-Length: 1",
        b"X: a\x00",
    ],
)
def test_a_request_whose_framing_is_ambiguous_is_refused(lines):
    with pytest.raises(NotHttpError):
        RequestHead(b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n" + lines + b"\r\n\r\n")


@pytest.mark.parametrize("line", [b"GET /mcp", b"GET /mcp HTTP/2.0", b"GET /a b HTTP/1.1", b"OPTIONS / RTSP/1.0"])
def test_a_request_of_another_protocol_is_refused(line):
    with pytest.raises(NotHttpError):
        RequestHead(line + b"\r\nHost: localhost\r\n\r\n")


@pytest.mark.parametrize(
    "lines", [b"Content-Length: 1\r\nContent-Length: 2", b"Content-Length: x", b"Transfer-Encoding: gzip, chunked"]
)
def test_a_response_whose_framing_is_ambiguous_is_refused(lines):
    with pytest.raises(NotHttpError):
        ResponseHead(b"HTTP/1.1 200 OK\r\n" + lines + b"\r\n\r\n")


def test_chunks_win_over_a_length_in_a_response():
    head = ResponseHead(b"HTTP/1.1 200 All  right\nContent-Length: 9\nTransfer-Encoding: Chunked\n\n")

    assert (head.is_chunked, head.length, head.reason) == (True, None, "All  right")


def test_a_request_that_offers_an_upgrade_keeps_its_body():
    offer = b"Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"

    head = RequestHead(b"POST /mcp HTTP/1.1\r\n" + offer + b"Content-Length: 7\r\nAccept: */*\r\n\r\n")

    assert (head.method, head.length, head.passed) == ("POST", 7, b"Accept: */*\r\n")


def test_a_path_that_is_not_ascii_passes():
    assert RequestHead("GET /café?q=안녕 HTTP/1.1\nHost: localhost\n\n".encode()).path == "/café?q=안녕"


PAYLOADS = st.lists(st.sampled_from([b"a", b"\n", b"\r\n", b"0", b"\r\n\r\n"]), min_size=1).map(b"".join)


@given(st.lists(PAYLOADS), st.sampled_from([LAST_CHUNK, b"0;x=1\r\nTrailer: 1\r\n\r\n", b"0 \r\n\r\n"]), st.data())
def test_a_chunked_body_ends_in_the_same_place_however_it_is_read(payloads, last, data):
    following = b"\r\nGET / HTTP/1.1\r\n\r\n"
    sent = b"".join(map(chunk, payloads)) + last + following
    cuts = sorted(data.draw(st.sets(st.integers(1, len(sent) - 1))))
    body, read, rest = Body(None, is_chunked=True), b"", b""

    for start, end in zip([0, *cuts], [*cuts, len(sent)], strict=True):
        if body.has_ended:
            rest += sent[start:end]
        else:
            read += body.feed(sent[start:end])
            rest += body.rest

    assert (read, rest) == (b"".join(payloads), following)


@pytest.mark.parametrize("sent", [b"x\r\n", b"1\r\nab\r\n", b"-1\r\n", b"1\na\n", b"f" * 20 + b"\r\n"])
def test_a_broken_chunk_is_refused(sent):
    with pytest.raises(NotHttpError):
        Body(None, is_chunked=True).feed(sent)
