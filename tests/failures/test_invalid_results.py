"""Replies that claim success, and that a strict client must reject."""

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conversation import Talk, text_result, tool
from mcpsight.record.protocol.quick_schema import plainly_fits

PAGE = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "links": {"type": "array", "items": {"$ref": "#/$defs/Link"}}},
    "required": ["title"],
    "additionalProperties": False,
    "$defs": {"Link": {"type": "object", "properties": {"kind": {"enum": ["in", "out"]}}}},
}


@pytest.fixture
def site():
    talk = Talk()
    talk.lists(tool("get_page") | {"outputSchema": PAGE}, tool("plain"))
    return talk


@pytest.mark.parametrize(
    ("structured", "message"),
    [
        (None, "The tool has an outputSchema, but its result has no structuredContent"),
        ({"title": None}, "title: expected string, got null"),
        ({"title": "a", "Ingrid Berg": 1}, "*: not in the schema"),
        ({"title": "a", "links": [{"kind": "in"}] * 300 + [{"kind": "up"}]}, '300.kind: must be one of ["in","out"]'),
    ],
)
def test_a_result_that_breaks_its_output_schema_is_the_servers_failure(site, structured, message):
    site.call("get_page").result(text_result("a page", structuredContent=structured))

    end = site.events.ends().only
    assert (end["outcome"], end["is_error"], end["cause"], end["blame"]) == ("invalid_result", True, "bug", "server")
    assert end["error_message"].endswith(message)


def test_valid_results_errors_and_an_outdated_schema_are_not_invalid(site):
    site.call("get_page").result(text_result("a page", structuredContent={"title": "a", "links": [{}]}))
    site.call("get_page").fails()
    site.notify("server", "notifications/tools/list_changed")
    site.call("get_page").returns()

    assert site.events.ends().values("outcome") == ["ok", "tool_error", "ok"]


@pytest.mark.parametrize(
    "result",
    [
        b'{"content":[{"type":"text","text":"caf\xe9"}]}',
        b'{"content":[{"type":"text","text":"half \\ud83d"}]}',
        b'{"content":[],"structuredContent":{"mean":NaN}}',
        b'{"content":"fine"}',
        b'{"rows":[1]}',
        b'{"content":[{"type":"text","text":{"a":1}}]}',
        b'{"content":[{"type":"json","json":{}}]}',
        b'{"content":[{"type":"image","data":"AA=="}]}',
        b'{"content":[],"isError":"true"}',
        b'"fine"',
    ],
)
def test_a_malformed_reply_is_an_invalid_result(site, result):
    call = site.call("plain")
    site.write("server", b'{"jsonrpc":"2.0","id":%d,"result":%b}\n' % (call.id, result))

    assert site.events.outcomes() == [("plain", "invalid_result")]


@pytest.mark.parametrize(("method", "result"), [("initialize", {}), ("tools/list", {"tools": [{"name": "a"}]})])
def test_a_malformed_handshake_or_listing_fails(talk, method, result):
    talk.ask(method).result(result)

    assert talk.events.where(event="rpc").values("outcome", "is_error", "blame") == [("invalid_result", True, "server")]


NAMES = st.sampled_from("ab")
VALUES = st.recursive(
    st.sampled_from([None, True, 0, 1, 7, 1.0, 0.5, "", "a", "abc"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)
TYPES = st.sampled_from(["string", "integer", "number", "boolean", "null", "array", "object"])
SCHEMAS = st.recursive(
    st.just({}) | st.fixed_dictionaries({"type": TYPES}),
    lambda inner: (
        st.fixed_dictionaries(
            {},
            optional={
                "type": TYPES | st.lists(TYPES, min_size=1, max_size=2, unique=True),
                "properties": st.dictionaries(NAMES, inner, max_size=2),
                "required": st.lists(NAMES, unique=True),
                "additionalProperties": st.booleans() | inner,
                "items": inner,
                "minimum": st.just(1),
                "maxLength": st.just(1),
            },
        )
        | st.fixed_dictionaries({"anyOf": st.lists(inner, min_size=1, max_size=2)}, optional={"type": TYPES})
        | st.fixed_dictionaries({"enum": st.just(["a", 1])}, optional={"type": TYPES})
    ),
    max_leaves=4,
)


@given(SCHEMAS, st.lists(VALUES, min_size=5, max_size=5))
@settings(max_examples=200, deadline=None)
def test_the_quick_check_passes_only_what_jsonschema_passes(schema, values):
    validator = jsonschema.Draft202012Validator(schema)

    assert [value for value in values if plainly_fits(schema, value) and not validator.is_valid(value)] == []
