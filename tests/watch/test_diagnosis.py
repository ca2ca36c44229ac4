import json
import time

import pytest

from conversation import tool
from mcpsight.settings import Settings, SettingsError
from mcpsight.watch.base import Reader
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.diagnosis.model import KEY_VARIABLE, Model
from mcpsight.watch.diagnosis.sink import Diagnoses
from programs import everything_in, invoke, recorded, until
from recordings import Session
from services import catch_up, service, watching

START = time.time() - 10


def completion(text):
    return json.dumps({"choices": [{"index": 0, "message": {"role": "assistant", "content": text}}]}).encode()


@pytest.fixture
def model():
    with service(completion("<think>Hm.</think> The table\n is \x1b[2Jmissing.")) as server:
        yield server


def diagnose(home, model, at=5, **settings):
    """Returns the complaints. Each run is a restart."""
    chosen = Settings(home, diagnosis_url=model.url + "/v1/", diagnosis_model="small", **settings)
    complaints = []
    sink = Reader(Diagnoses(chosen, Model(chosen, {KEY_VARIABLE: "the-key"}), START, complaints.append))
    try:
        catch_up(sink, START + at)
    finally:
        sink.finish()
    return complaints


def diagnoses(home):
    return recorded(home).where(event="diagnosis")


def test_a_guess_is_recorded_with_the_findings_ids_and_shows_beside_it(home, model):
    session = Session(home, START + 1)
    for status in "abc":
        session.call("poll").returns(status)
    finding = session.loops().save().events.alarms()[0]

    assert diagnose(home, model) == diagnose(home, model) == []

    ids = ("server", "session_id", "trace_id", "span_id", "chain_id", "anomaly")
    assert diagnoses(home).values(*ids) == [tuple(finding[name] for name in ids)]
    assert (model.tried[0].path, model.tried[0].headers["Authorization"]) == ("/v1/chat/completions", "Bearer the-key")
    assert "the-key" not in everything_in(home)
    for view in (["report"], ["check", "--since", "1d"], ["chains", session.chain_id]):
        assert invoke(*view).stdout.count("A model's guess (small): The table is \\x1b[2Jmissing.") == 1


def test_only_names_shapes_outcomes_and_times_are_sent_and_they_can_be_printed(home, model):
    session = Session(home, START + 1, capture="full", tags={"env": "PRIVATE"}).by("PRIVATE user", "PRIVATE tenant")
    session.lists(tool("query_db", "PRIVATE", properties={"kind": {"enum": ["PRIVATE"]}}))
    session.call("query_db", kind="a PRIVATE value").fails("PRIVATE words")
    session.write("server", b"PRIVATE print\n")
    session.lists(tool("query_db", "PRIVATE too"))
    session.save()
    diagnose(home, model)
    session.call("query_db", sql="PRIVATE")
    session.die(stderr="KeyError: PRIVATE")
    session.save()

    diagnose(home, model)

    assert len(model.tried) == 3
    assert not any(b"PRIVATE" in request.body for request in model.tried)
    assert (
        invoke("watch", "--diagnosis-preview", "--diagnosis-model=small").stdout.encode() == model.tried[2].body + b"\n"
    )
    facts = json.loads(json.loads(model.tried[2].body)["messages"][1]["content"])
    assert [(step["args_shape"], step["outcome"]) for step in facts["steps"]] == [
        ({"kind": "string"}, "tool_error"),
        ({"sql": "string"}, "transport_error"),
    ]


@pytest.mark.parametrize(
    "rubbish",
    [b"<html>", b"\xff", b'{"choices":[]}', completion(None), completion(" "), completion("<think>and"), b" " * 2**21],
    ids=range(7),
)
def test_rubbish_leaves_the_finding_as_it_was(home, model, rubbish):
    Session(home, START + 1).loops("a").loops("b").save()
    model.answers.append((200, {}, rubbish))

    assert len(diagnose(home, model)) == 1
    assert diagnoses(home).values("tool_name") == ["b"]


@pytest.mark.parametrize("slow", ["silent", "dripping"])
def test_a_slow_model_is_given_up(home, model, slow):
    def drip():
        while not model.closing.wait(0.01):
            yield b" "

    Session(home, START + 1).loops().save()
    model.usually = model.never_answers if slow == "silent" else (200, {}, drip())

    assert diagnose(home, model, diagnosis_timeout=0.3) == [
        "diagnosis: a finding gets none, since it did not answer within 0.3 s."
    ]


def test_a_throttled_request_waits_and_is_tried_again(home, model):
    Session(home, START + 1).loops().save()
    model.answers.append((429, {"Retry-After": "7"}, b""))

    with pytest.raises(UndeliveredError) as failure:
        diagnose(home, model)
    diagnose(home, model)

    assert (failure.value.retry_after, len(diagnoses(home))) == (7, 1)


def test_the_hourly_cap_holds_across_restarts(home, model):
    session = Session(home, START + 1)
    asked = []
    for at in (5, 10, 15, 3700):
        session.now = at - 2
        session.loops(f"tool_{at}").save()
        diagnose(home, model, at, diagnosis_per_hour=2)
        asked.append(len(model.tried))

    assert asked == [1, 2, 2, 3]


@pytest.mark.slow
def test_an_alert_does_not_wait_for_the_model(home, tmp_path, model):
    model.usually = model.never_answers

    with watching(tmp_path, f"--diagnosis-url={model.url}", "--diagnosis-model=small") as watch:
        Session(home).loops().save()
        until(lambda: model.tried and "Agent is looping" in watch.output())
        assert "diagnosis:" not in watch.output()
        model.closing.set()


@pytest.mark.parametrize(("url", "advice"), [(None, "needs both"), ("http://model.example/v1", "unencrypted")])
def test_a_bad_setting_is_explained(home, url, advice):
    with pytest.raises(SettingsError, match=advice):
        Model(Settings(home, diagnosis_url=url, diagnosis_model="small"), {KEY_VARIABLE: "key"})


def test_names_that_the_model_made_up_are_not_sent(home, model):
    session = Session(home, START + 1)
    session.lists(tool("find", properties={"filter": {"additionalProperties": False}}, additionalProperties=False))
    session.call("find", PRIVATE_name=1, filter={"PRIVATE_key": 2}).fails()
    session.call('get_patient(name="PRIVATE")', PRIVATE_too=1).fails()
    session.call("find", PRIVATE_open=1)
    session.wait(61)
    session.save()

    diagnose(home, model)

    assert b"filter" in model.tried[0].body
    assert b"PRIVATE" not in model.tried[0].body


def test_the_answer_is_capped_by_a_name_that_the_service_takes(home, model):
    def like_a_reasoning_model(request):
        return (400, {}, b"") if "max_tokens" in json.loads(request.body) else (200, {}, completion("A lock."))

    Session(home, START + 1).loops("a").loops("b").save()
    model.usually = like_a_reasoning_model

    assert diagnose(home, model) == []

    caps = [[name for name in json.loads(request.body) if name.startswith("max_")] for request in model.tried]
    assert caps == [["max_tokens"], ["max_completion_tokens"], ["max_completion_tokens"]]


def test_a_model_that_thought_until_the_cap_is_explained(home, model):
    Session(home, START + 1).loops().save()
    model.usually = 200, {}, b'{"choices": [{"finish_reason": "length", "message": {"role": "assistant"}}]}'

    (complaint,) = diagnose(home, model)

    assert "used up 4,000 tokens" in complaint
