import sys

import pytest

from programs import MCPSIGHT, ROOT, everything_in, invoke, recorded, until
from real_clients import CLIENTS, run_client

SERVER = [sys.executable, ROOT / "tests/importers/notes_server.py"]
REACH_THE_SERVER = [
    [("read_note", {"title": "groceries"}), ("read_note", {"title": "Amy Wu"})],
    [("count_notes", {"limit": 0})],
    [("export_notes", {})],
    [("count_notes", {"limit": 3})],
]
STOP_AT_THE_CLIENT = [[("read_notes", {"title": "groceries"})], [("delete_note", {"title": "groceries"})]]
ALLOWED = ["read_note", "count_notes", "export_notes"]


def told(home):
    return sorted(recorded(home).ends().values("tool_name", "outcome", "cause", "error_message"), key=str)


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("client", CLIENTS)
def test_a_transcript_tells_what_wrap_recorded_and_what_only_the_client_saw(client, user, home, tmp_path):
    wrapped = [MCPSIGHT, "wrap", "--name", "notes", "--home", home, "--", *SERVER]
    run_client(client, user, wrapped, REACH_THE_SERVER + STOP_AT_THE_CLIENT, ALLOWED)
    until(lambda: len(recorded(home).ends()) == 5)
    live, empty = told(home), tmp_path / "empty"

    assert "not understood" not in invoke("import", "--home", empty).stderr
    assert [call for call in told(empty) if call[0] in ALLOWED] == live
    assert recorded(empty).findings().values("anomaly") == ["large_reply"]
    made_up, refused = recorded(empty).ends()[-2:]
    assert made_up["error_type"] == "unknown_tool"
    # Gemini CLI cannot ask without a terminal, so it hides the tool from the model.
    assert refused["outcome"] == ("tool_error" if client == "gemini" else "refused")
    assert ("duration_ms" in recorded(empty).ends()[2]) == (client != "gemini")

    invoke("import")
    assert told(home) == told(empty)
    assert len({*recorded(home).ends().values("agent_id")}) == 1

    shown = invoke("chains", recorded(home).ends()[0]["chain_id"], "--values").stdout
    assert "Amy Wu" in shown
    assert "Tr0ub4dor" in shown
    assert "Tr0ub4dor" not in everything_in(home) + everything_in(empty)
