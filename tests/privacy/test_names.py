import json

import pytest

from conversation import Talk, tool
from mcpsight.record.protocol.labels import MAX_LISTED_LABELS


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ('get_patient(name="Jo Example", ssn="000-00-0000")', "get_patient(***)"),
        ('get_patient{"name":"Jo"}', "get_patient{***}"),
        ("get_patient Jo Example", "get_patient ***"),
        ("get_patient_Jo_Example", "get_patient_***"),
        ("search for hiv clinics", "search for ***"),
        ("lookup-000-00-0000", "lookup-***"),
        ("ann@example.org", "***"),
        ("/home/jo/notes", "***"),
        ("查询李明", "***"),
        ("getPatientRecord", "getPatientRecord"),
        ("mcp__clinic__get-patient.v2", "mcp__clinic__get-patient.v2"),
    ],
)
def test_a_made_up_name_of_a_tool_or_an_argument_loses_its_data(talk, name, kept):
    talk.lists(tool("real"))
    talk.call(name).fails(f"Unknown tool: {name}")
    talk.call("real", **{name: 1}).fails(f"Unexpected argument {name}")

    unknown, misused = talk.events.ends()
    assert (unknown["tool_name"], unknown["tool_label"]) == (kept, "_other")
    assert misused["args_shape"] == {kept: "integer"}
    stored = json.dumps(talk.events, ensure_ascii=False)
    assert [part for part in ("Jo", "Example", "000-00", "hiv", "ann@", "jo/", "李明") if part in stored] == []


def test_a_name_from_the_servers_definitions_is_kept_whatever_it_looks_like(talk):
    talk.lists(tool("Query Arxiv (2024)", properties={"Ort Name": {}, "城市": {}}))
    talk.call("Query Arxiv (2024)", **{"Ort Name": 1, "城市": 2})
    talk.die()

    end = talk.events.ends().only
    assert (end["tool_name"], list(end["args_shape"])) == ("Query Arxiv (2024)", ["Ort Name", "城市"])
    assert "Query Arxiv (2024)" in talk.events.findings().only["summary"]


@pytest.mark.parametrize("has_list", [True, False])
def test_no_summary_holds_a_made_up_name(talk, has_list):
    if has_list:
        talk.lists(tool("real"))
    for _ in range(6):
        talk.call("invented").fails("Unknown tool: invented")
        talk.wait(1)
    talk.call("real")
    talk.wait(20)
    talk.call("invented")
    talk.die()

    assert {"loop", "hung_call", "crash"} <= set(talk.events.findings().values("anomaly"))
    assert "invented" not in " ".join(talk.events.findings().values("summary"))
    assert set(talk.events.ends().where(tool_name="invented").values("tool_label")) == {"_other"}


def test_with_no_list_a_start_that_is_not_yet_written_takes_the_label_of_its_refusal(talk):
    batch = []
    talk.server.record = batch.append
    talk.call("invented").fails("Unknown tool: invented")
    talk.call("real").fails("it broke")

    assert [event.tool_label for event in batch] == ["_other", "_other", None, None]


def test_ids_methods_and_client_names_lose_their_data(talk):
    client = {"name": "Jo Example's agent (jo@example.org)", "version": "1.2.20270101"}
    talk.ask("initialize", {"clientInfo": client}).result({"protocolVersion": "2025-11-25"})
    for request_id in ("for Jo Example", "000-00-0000", "req-7", "123e4567-e89b-12d3-a456-426614174000"):
        talk.call("a", request_id=request_id).returns()
    talk.ask("patients/find?name=Jo").error(-32601)
    talk.notify("client", "notifications/jo@example.org")

    identity = talk.events.where(phase="identity").only
    assert (identity["client"], identity["client_version"]) == ("***'s agent (***)", "1.2.20270101")
    assert talk.events.ends().values("request_id") == ["***", "***", "req-7", "123e4567-e89b-12d3-a456-426614174000"]
    assert "jo" not in json.dumps(talk.events).lower()


def test_a_failing_tool_gets_a_label_when_the_others_are_used_up():
    talk = Talk()
    talk.lists(*(tool(f"t{number}") for number in range(MAX_LISTED_LABELS + 10)))
    for number in reversed(range(5, MAX_LISTED_LABELS + 10)):
        talk.call(f"t{number}").returns()
    talk.call("t0").fails()
    talk.call("t0").returns()

    labels = talk.events.ends().values("tool_label")
    assert labels == [None] * MAX_LISTED_LABELS + ["_other"] * 5 + [None] * 2
