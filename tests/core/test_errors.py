import socket

import pytest

from conversation import tool
from mcpsight.record.protocol.schema import invalid_fields

SEARCH = tool(
    "search",
    properties={
        "query": {"type": "string"},
        "limit": {"type": "integer", "maximum": 100},
        "order": {"enum": ["new", "old"]},
        "page": {"anyOf": [{"type": "integer", "minimum": 1}, {"type": "null"}]},
        "rows": {"type": "array", "items": {"$ref": "#/$defs/row"}},
        "scores": {"additionalProperties": {"type": "number"}},
    },
    required=["query"],
    additionalProperties=False,
    **{"$defs": {"row": {"properties": {"n": {"type": "integer"}}, "required": ["n"]}}},
)


@pytest.mark.parametrize(
    ("arguments", "fields"),
    [
        ({"limit": "ten"}, {"limit": "expected integer, got string"}),
        ({"limit": 777}, {"limit": "must be at most 100"}),
        ({"order": "private"}, {"order": 'must be one of ["new","old"]'}),
        ({"page": "private"}, {"page": "expected integer or null, got string"}),
        ({"page": 0}, {"page": "must be at least 1"}),
        ({"rows": [{"n": 1}, {}]}, {"rows": "1.n: required, but missing"}),
        ({"scores": {"private": "x"}}, {"scores": "*: expected number, got string"}),
        ({"querry": "x"}, {"querry": "not in the schema"}),
    ],
)
def test_the_schema_says_which_argument_was_wrong(talk, arguments, fields):
    talk.lists(SEARCH)
    talk.call("search", query="q", **arguments).fails("no")

    assert talk.events.ends().values("error_type", "invalid_fields") == [("invalid_arguments", fields)]


def test_a_call_that_worked_is_not_judged(talk):
    talk.lists(SEARCH)
    talk.call("search", limit="10").returns()

    assert talk.events.ends().values("error_type", "invalid_fields") == [(None, None)]


def test_an_unknown_tool_comes_with_the_nearest_name(talk):
    talk.lists(SEARCH, tool("delete"))
    talk.call("serch").fails("no")
    talk.call("zzz").error(-32602)

    assert talk.events.ends().values("error_type", "nearest_tool") == [
        ("unknown_tool", "search"),
        ("unknown_tool", None),
    ]


def test_a_real_tool_is_not_unknown_whatever_its_error_says(talk):
    talk.lists(tool("gateway"))
    talk.call("gateway", name="x").fails("Unknown tool: x")
    talk.call("unlisted").returns()
    talk.call("unlisted").fails()

    assert talk.events.ends().values("error_type") == ["tool_error", None, "tool_error"]


@pytest.mark.parametrize(
    ("text", "error_type"),
    [
        ("Unknown tool: 'a'", "unknown_tool"),
        ("MCP error -32602: Tool a not found", "unknown_tool"),
        ("Error executing tool a: 1 validation error for aArguments", "invalid_arguments"),
        ("2 validation errors for call[a]", "invalid_arguments"),
        ("MCP error -32602: Input validation error: …", "invalid_arguments"),
        ("Error executing tool a: 1 validation error for Invoice", "tool_error"),
        ("File not found", "tool_error"),
    ],
)
def test_with_no_list_the_sdks_own_words_decide(talk, text, error_type):
    talk.call("a").fails(text)

    assert talk.events.ends().only["error_type"] == error_type


EVIL = "^(a+)+$"
DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)} | {"d60": {"type": "null"}}


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"q": {"pattern": EVIL}}},
        {"properties": {"q": {"$schema": "http://json-schema.org/draft-07/schema#", "pattern": EVIL}}},
        {"patternProperties": {EVIL: {}}, "additionalProperties": False, "unevaluatedProperties": False},
        {"properties": {"q": {"oneOf": [{"pattern": "^a"}, {"pattern": "^b"}]}}},
        {"$ref": "#"},
        {"$ref": "#/$defs/d0", "$defs": DOUBLING},
        {"type": 7, "properties": 7, "required": 7},
    ],
    ids=["pattern", "dialect", "keys", "oneOf", "cycle", "doubling", "malformed"],
)
def test_a_hostile_schema_ends_with_no_verdict(schema):
    assert invalid_fields(schema, {"q": "a" * 60 + "!", "a" * 60 + "!": 1}, str) == {}


def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert invalid_fields({"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/schema"}, {}, str) == {}
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
