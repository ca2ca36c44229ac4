import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conversation import Talk, text_result
from mcpsight.record.protocol.framing import WHOLE_FRAME_LIMIT
from mcpsight.record.protocol.skimmer import Skimmer

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text('ab"\\{}[],\n한😀', max_size=12),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text('k"\\]', max_size=3), inner, max_size=4),
    max_leaves=20,
)


def pieces(data, cuts):
    edges = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in pairwise(edges)]


def skimmed(data, size):
    skimmer = Skimmer()
    for start in range(0, len(data), size):
        skimmer.feed(data[start : start + size])
    return json.loads(skimmer.outline().decode(errors="replace"))


@given(values, st.integers(1, 9), st.booleans())
def test_the_outline_of_a_small_message_is_the_message(value, size, escaped):
    assert skimmed(json.dumps([value], ensure_ascii=escaped, indent=1).encode(), size) == [value]


@settings(max_examples=25)
@given(values, st.integers(500, 70_000))
def test_an_outline_keeps_what_stands_between_large_members(value, size):
    filler = [value, '"]}'] * (200_000 // len(json.dumps([value, '"]}'])))
    result = {"content": filler, "isError": True, "structuredContent": {"rows": filler, "more": "\\é" * 3000}}

    outline = skimmed(json.dumps({"result": result, "id": 7}).encode(), size)

    assert (outline["id"], outline["result"]["isError"]) == (7, True)
    assert len(outline["result"]["content"]) < len(filler)


@pytest.mark.parametrize("shift", range(7))
def test_a_string_is_never_cut_inside_an_escape(shift):
    assert skimmed(json.dumps(["x" * shift + "é\\" * 2000]).encode(), 1000)[0].startswith("x" * shift + "é\\é")


ids = st.sampled_from([0, "0", "", 1, 2, "한"])
moves = st.lists(
    st.tuples(st.sampled_from(["call", "ok", "fail", "error", "cancel", "ping", "round", "again", "task", "got"]), ids),
    max_size=25,
)


def line_for(move, request_id):
    call = {"name": "t😀", "arguments": {"q": "a\u2028b"}}
    sender, message = {
        "call": ("client", {"id": request_id, "method": "tools/call", "params": call}),
        "again": ("client", {"id": request_id, "method": "tools/call", "params": call | {"requestState": "s"}}),
        "got": ("client", {"id": request_id, "method": "tasks/result", "params": {"taskId": "t"}}),
        "cancel": ("client", {"method": "notifications/cancelled", "params": {"requestId": request_id}}),
        "ok": ("server", {"result": text_result("한글"), "id": request_id}),
        "fail": ("server", {"id": request_id, "result": text_result("no", isError=True)}),
        "error": ("server", {"id": request_id, "error": {"code": -1, "message": "no"}}),
        "ping": ("server", {"id": request_id, "method": "ping"}),
        "round": ("server", {"id": request_id, "result": {"resultType": "input_required", "requestState": "s"}}),
        "task": ("server", {"id": request_id, "result": {"task": {"taskId": "t", "status": "working"}}}),
    }[move]
    return sender, json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode() + b"\n"


@given(moves, st.lists(st.integers(0, 999), max_size=8), st.booleans())
def test_events_do_not_depend_on_cuts_and_every_call_ends_once(script, cuts, crash):
    runs = []
    for some_cuts in ([], cuts):
        talk, turns = Talk(), []
        for sender, line in (line_for(*move) for move in script):
            if some_cuts and turns and turns[-1][0] == sender:
                turns[-1][1] += line
            else:
                turns.append([sender, line])
        for sender, data in turns:
            for piece in pieces(data, some_cuts):
                talk.write(sender, piece)
        talk.die() if crash else talk.leave()
        runs.append(talk.events)

    assert runs[0] == runs[1]
    started = runs[0].where(direction="request").values("span_id")
    assert len(set(started)) == len(started) >= [move for move, _ in script].count("call")
    assert sorted(runs[0].ends().values("span_id")) == sorted(started)


@given(st.sampled_from(["tools/call", "tools/list", "initialize", "tasks/get", "resources/read"]), values, values)
def test_any_value_in_any_place_leaves_later_calls_recorded(method, one, other):
    talk = Talk(capture="full")
    names = [
        "name",
        "arguments",
        "_meta",
        "cursor",
        "taskId",
        "uri",
        "tools",
        "task",
        "content",
        "requestId",
        "level",
        "data",
        "status",
        "clientInfo",
    ]
    talk.send("client", id=one, method=method, params=dict.fromkeys(names, other))
    for notice in ("cancelled", "progress", "message", "tasks/status"):
        talk.send("server", method=f"notifications/{notice}", params=dict.fromkeys(names, one))
    talk.send("server", id=one, result=dict.fromkeys(names, other) | {"isError": True}, error=one)

    talk.call("later", request_id="later").returns()

    assert talk.events.outcomes()[-1] == ("later", "ok")


@pytest.mark.parametrize(
    "text",
    [
        "a\u2028b\u2029c\u0085d".encode(),
        b"\xff\xfe not UTF-8",
        b"\\ud800 alone",
        b"a raw\ttab",
        b'","n":NaN,"m":1e999,"k":' + b"9" * 5000 + b',"z":"',
        b'","deep":' + b"[" * 100_000 + b"]" * 100_000 + b',"z":"',
        b'","deep":' + b'{"a":' * 900 + b"1" + b"}" * 900 + b',"z":"',
    ],
    ids=["separators", "bytes", "surrogate", "control", "numbers", "very deep", "deep"],
)
@pytest.mark.parametrize("capture", ["shape", "full"])
def test_odd_content_is_still_one_call(text, capture):
    talk = Talk(capture=capture)
    talk.write("client", b'{"params":{"arguments":{"q":"%b"},"name":"t"},"method":"tools/call","id":1}\r\n' % text)
    talk.write("server", b'{"result":{"content":[{"text":"%b"}],"isError":true},"id":1}\r\n' % text)

    assert talk.events.outcomes() == [("t", "tool_error")]
    assert talk.events.findings() == []


def test_a_request_too_large_to_keep_is_recorded_with_only_the_known_words_of_its_error(talk):
    talk.call("upload", data="x" * WHOLE_FRAME_LIMIT + " Lindqvist " + "x" * 9999, mode=1).fails(
        "cannot store Lindqvist"
    )

    end = talk.events.ends().only
    assert (end["outcome"], end["args_shape"]["data"]) == ("tool_error", "string")
    assert end["error_message"] == "cannot store ***"
    assert "args_hash" not in end
