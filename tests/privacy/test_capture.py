import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversation import Talk, text_result
from mcpsight.events import MAX_LINE_BYTES
from mcpsight.privacy import Context, Privacy

# Put together here, so that secret scanners do not take them for real ones.
SECRETS = [
    ("sk-" + "proj-Zq7Zq7Zq7Zq7Zq7", "Zq7"),
    ("ghp_" + "Zq7" * 12, "Zq7"),
    ("xoxb-" + "12-Zq7Zq7Zq7", "Zq7"),
    ("AKIA" + "ZQ7" * 5 + "Z", "ZQ7"),
    ("eyJ" + "hbGciOi.Zq7Zq7.Zq7", "Zq7"),
    ("Bearer opaquevalue", "opaque"),
    ("Authorization: Token opaque", "opaque"),
    ("postgres://app:hunter@2@db/main", "hunter"),
    ("https://api.test/v1?key=hunter2&x=1", "hunter"),
    ('{"client_secret": "hunter two"}', "two"),
    ("DB_PASSWORD=hunter2", "hunter"),
    ("run --api-key hunter2", "hunter"),
    ("-----BEGIN RSA " + "PRIVATE KEY-----\nhunter\n", "hunter"),
]


def stored(talk):
    return json.dumps(talk.events, ensure_ascii=False)


def message(text, **arguments):
    return Privacy("shape", b"key").message(text, Context(arguments))


def test_by_default_no_value_is_kept(talk):
    talk.call("save", note={"deep": ["canary-argument"]}).returns("canary-result")
    talk.ask("resources/read", {"uri": "file:///home/canary.txt"}).error(-32002, "no file:///home/canary.txt")
    talk.ask("prompts/get", {"name": "p", "arguments": {"who": "canary"}}).error(-32602, "who is canary?")
    talk.notify("server", "notifications/message", level="canary", data="canary")
    talk.notify("client", "notifications/cancelled", requestId=99, reason="canary")
    talk.write("server", b"canary banner\n")
    talk.die(stderr="canary\n")

    assert "canary" not in stored(talk)
    assert talk.events.where(method="resources/read").only["uri_scheme"] == "file"


@pytest.mark.parametrize(
    ("value", "echo"),
    [
        ("Bo", "Bo"),
        (4711, "4711"),
        ("Margarethe Lindqvist", "MARGARETHE LINDQVIST"),
        ("Margarethe Lindqvist", "Marga"),
        ("a very long sentence that pydantic cuts in its middle", "a very lo...its middle"),
        ("line one\nline two", "line one\\nline two"),
        ("Zoë Köln", "Zo\\u00eb K\\u00f6ln"),
        ("Zoë Köln", "Zo%C3%AB%20K%C3%B6ln"),
        ("김민수", "김민수"),
        ({"Margarethe": 1.5}, "Margarethe"),
        ("John Smith", "Smith"),
        ("/home/ann/hiv.pdf", "hiv.pdf"),
    ],
)
def test_an_error_does_not_repeat_the_request(value, echo):
    assert message(f"no user '{echo}' here", who=[value]).replace("***...", "") == "no user '***' here"


def test_an_error_stays_readable():
    assert message("Permission denied: /srv/a is read-only", path="/srv/a", mode="r") == (
        "Permission denied: *** is read-only"
    )
    assert message("HTTP 503 after 30 s; at most 20 tokens") == "HTTP 503 after 30 s; at most 20 tokens"


@pytest.mark.parametrize(
    "private", ["ann.lee+x@mail.example.org", "4111 1111 1111 1111", "555-123-4567", "123456", "a1" * 16]
)
def test_addresses_and_long_numbers_are_masked_wherever_they_came_from(private):
    assert message(f"refused for {private}, sorry") == "refused for ***, sorry"


@given(st.text(min_size=8, max_size=40).filter(lambda text: len(text.strip()) > 7 and "*" not in text), st.text())
def test_a_value_never_survives_whatever_surrounds_it(value, around):
    assert value.strip() not in (message(around + value + around, a=value) or "")


@pytest.mark.parametrize(("secret", "telltale"), SECRETS)
@pytest.mark.parametrize("capture", ["shape", "arguments", "full"])
def test_a_secret_is_masked_by_its_form_at_every_level(secret, telltale, capture):
    talk = Talk(capture=capture)
    talk.call("a", nested=[{"note": secret}], **{secret: 1}).returns(f"got {secret}")
    talk.call(secret, request_id=secret).fails("x" * 385 + f" {secret}")
    talk.write("server", secret.replace("\n", " ").encode() + b"\n")

    assert telltale not in stored(talk)


def test_a_secret_is_masked_by_its_key_and_so_is_its_echo():
    talk = Talk(capture="full")
    arguments = {
        "user": "ann",
        "max_tokens": 5,
        "db": {"apiKey": "hunter1", "PASSWORD": {"old": "hunter2"}},
        "headers": [{"name": "X-Auth-Token", "value": "hunter3"}],
        "argv": ["--password", "hunter4"],
    }
    talk.call("login", **arguments).fails("ann cannot use hunter1, hunter2, hunter3 or hunter4")

    end = talk.events.ends().only
    assert "hunter" not in stored(talk)
    assert (end["arguments"]["user"], end["arguments"]["max_tokens"]) == ("ann", 5)
    assert end["error_message"] == end["result"]["content"][0]["text"] == "ann cannot use ***, ***, *** or ***"


@pytest.mark.parametrize("capture", ["shape", "arguments", "full"])
def test_a_secret_inside_a_value_or_from_an_earlier_call_is_masked_where_it_is_repeated(capture):
    talk = Talk(capture=capture)
    talk.call("run", script="# " + "padding " * 50 + "\nmysql --password=hunter2").fails("denied for hunter2")
    talk.call("login", password="huntergatherer").returns()
    talk.call("read").fails("no session for ann/huntergatherer")

    assert "hunter" not in stored(talk)


def test_the_words_of_a_long_text_do_not_empty_an_error():
    assert message("disk is full", note="a disk, once full, " + "and so on " * 30) == "disk is full"


def test_capturing_arguments_keeps_no_result():
    talk = Talk(capture="arguments")
    talk.call("a", city="Oslo").returns("canary")

    assert talk.events.ends().only["arguments"] == {"city": "Oslo"}
    assert "canary" not in stored(talk)


@pytest.mark.parametrize("capture", ["shape", "full"])
def test_what_a_user_answers_is_never_kept(capture):
    talk = Talk(capture=capture)
    talk.call("pay").result({"resultType": "input_required", "requestState": "canary-state"})
    params = {"name": "pay", "arguments": {}, "requestState": "canary-state", "inputResponses": {"q": "canary-one"}}
    talk.ask("tools/call", params).error(1, "refused canary-one")
    call = talk.call("pay")
    talk.ask("elicitation/create", sender="server").result({"action": "accept", "content": {"name": "canary-two"}})
    call.error(1, "refused canary-two")

    assert talk.events.ends().values("error_message") == ["refused ***"] * 2
    assert "canary" not in stored(talk)


def test_the_hash_of_arguments_ignores_key_order_and_depends_on_the_key(talk):
    talk.call("a", x=1, y={"p": 1, "q": 2})
    talk.call("a", y={"q": 2, "p": 1}, x=1)
    talk.call("a", x=2)

    first, reordered, other = talk.events.where(event="call").values("args_hash")
    assert first == reordered != other
    assert Privacy("shape", b"one").digest(b"1") != Privacy("shape", b"two").digest(b"1")


@pytest.mark.parametrize(
    "large",
    ["word " * 120_000, "\x00" * 600_000, list(range(100_000)), [["é" * 999] * 30] * 30],
    ids=["text", "escapes", "numbers", "nested"],
)
def test_a_large_result_is_shortened_to_a_valid_line(large):
    talk = Talk(capture="full")
    talk.call("read", path="a", data=large).result(text_result("start", structuredContent={"data": large}))

    end = talk.events.ends().only
    assert len(json.dumps(end, ensure_ascii=False, separators=(",", ":")).encode()) < MAX_LINE_BYTES
    assert (end["truncated"], end["outcome"], end["arguments"]["path"]) == (True, "ok", "a")


def test_capture_can_differ_by_tool_and_one_tools_values_stay_out_of_anothers_errors():
    talk = Talk(overrides={(None, "search"): {"capture": "arguments"}, ("shop", "read"): {"capture": "full"}})
    talk.call("login", user="Lindqvist", db={"password": "hunter2"}).returns("Vantongeren")
    talk.call("search", city="Oslo").fails("no 'Oslo' for Lindqvist or Vantongeren")
    talk.call("read", page=1).returns("connected with hunter2")

    login, search, read = talk.events.ends()
    assert "arguments" not in login
    assert (search["arguments"], search["error_message"]) == ({"city": "Oslo"}, "no 'Oslo' for *** or ***")
    assert read["result"]["content"][0]["text"] == "connected with ***"


def test_text_that_may_belong_to_a_private_tool_is_not_captured():
    talk = Talk(capture="full", overrides={(None, "login"): {"capture": "shape"}})
    call = talk.call("login", user="canary")
    talk.notify("server", "notifications/message", level="info", data="hello canary")
    talk.write("server", b"canary\n")
    call.returns("canary")

    assert "canary" not in stored(talk)


def test_one_requests_credentials_are_masked_in_the_error_of_another():
    talk = Talk(capture="full")
    talk.server.privacy.remember_credentials(("hunter-one",))
    talk.server.privacy.remember_credentials(("hunter-two",))
    talk.call("read").fails("hunter-two replaced hunter-one")

    assert talk.events.ends().only["error_message"] == "*** replaced ***"


@pytest.mark.parametrize(("field", "typed"), [({"element": "Password field"}, "text"), ({"selector": "#pwd"}, "value")])
def test_what_is_typed_into_a_password_field_is_a_secret(field, typed):
    talk = Talk(capture="full")
    talk.call("type", **field, **{typed: "hunter2"}).returns()
    talk.call("type", element="Search box", text="mugs").returns("hunter2 and mugs")

    assert talk.events.ends().values("arguments") == [field | {typed: "***"}, {"element": "Search box", "text": "mugs"}]
    assert "hunter2" not in str(talk.events)
