import json
import os
import shutil
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import pytest

from conversation import Talk, tool
from mcpsight.privacy import Context, Privacy
from mcpsight.record.protocol.calls import Raised
from programs import until

TABLES = [
    "CREATE TABLE wards (ward_no int NOT NULL, head text UNIQUE)",
    "CREATE TABLE stays (ward_no int NOT NULL, acuity int CHECK (acuity < 5), head text)",
]
# Each bug, and the names from the schema that its message must keep.
BUGS = {
    "INSERT INTO wards (head) VALUES ('{}')": ["ward_no", "wards"],
    "INSERT INTO stays (head) VALUES ('{}')": ["ward_no", "stays"],
    "INSERT INTO wards VALUES (1, '{0}'), (2, '{0}')": ["wards", "head"],
    "SELECT dob FROM stays WHERE head = '{}'": ["dob"],
    "SELECT 1 FROM discharges WHERE head = '{}'": ["discharges"],
}
PEOPLE = ["Ingrid Halvorsen", "Mark Price"]


def failure(text, talk=None, **arguments):
    talk = talk or Talk()
    talk.call("work", **arguments).fails(text)
    return talk.events.ends()[-1]


def groups(*texts):
    return len({failure(text)["error_group"] for text in texts})


def test_a_group_depends_on_neither_recent_traffic_nor_the_tool_list_nor_the_capture_level():
    text = "Invalid input for the frobnicator in open window"
    busy = Talk()
    busy.lists(tool("work", "Drives the frobnicator"))
    busy.call("other", a="input", b="open window").returns()

    ends = [failure(text, talk) for talk in (Talk(), busy, Talk(capture="full"))]

    assert len({end["error_message"] for end in ends}) == 3
    assert [len(group) for group in {end["error_group"] for end in ends}] == [12]


def test_a_group_is_the_same_where_a_tap_sees_the_raising_code():
    privacy, text = Privacy("shape", b"key"), "The frobnicator is not ready"
    outside, inside = privacy.error(text, Context()), privacy.error(text, Context(), [text])

    assert (outside.message, inside.message) == ("The *** is not ready", text)
    assert outside.group("work") == inside.group("work")


def test_a_reply_that_gives_a_reason_makes_the_group_whatever_was_raised(talk):
    call = talk.call("work")
    call.call.raised = Raised("OSError", "the disk is full", "shop:save:3", [])
    call.fails("Error executing tool work: could not save")

    inside = talk.events.ends().only
    assert inside["error_message"].endswith("could not save: the disk is full")
    assert inside["error_group"] == failure("Error executing tool work: could not save")["error_group"]


def test_only_listed_words_schema_names_and_codes_are_hashed():
    text = 'HTTP 409: Okonkwo (asthma, 47) violates check constraint "stays_acuity_check" after 30 s'

    wording = Privacy("shape", b"key").error(text, Context()).wording

    assert wording == ("http", "409", "violate", "check", "constraint", "stays_acuity_check", "after", "")


@pytest.mark.parametrize(
    "texts",
    [
        ["Ticker AAPL not found", "Ticker 'brk.b' not found", "Ticker 17 not found"],
        ["No such sheet. Available sheets: data", "No such sheet. Available sheets: report, summary"],
        ["Invalid arguments: links.0.url (Invalid url)", "Invalid arguments: links.2.url (Invalid url), links.3.url"],
        ["Timeout 50ms exceeded.\nCall log:\n - waiting for button", "Timeout 9s exceeded.\nCall log:\n - scrolling"],
    ],
)
def test_values_lists_and_logs_do_not_split_a_group(texts):
    assert groups(*texts) == 1


def test_a_reason_that_is_nested_or_in_a_later_sentence_makes_its_own_group():
    reasons = ["Node not found", "Connection already exists"]
    nested = [json.dumps({"error": "Failed to apply", "details": {"errors": [{"message": why}]}}) for why in reasons]

    assert groups(*nested) == groups(*(f"The request failed. {why}" for why in reasons)) == 2


def test_a_choice_that_is_also_the_sentences_subject_does_not_split_a_group():
    ends = [failure("File not found", kind=kind) for kind in ("file", "folder")]

    assert len({(end["error_message"], end["error_group"]) for end in ends}) == 1


def test_a_large_calls_value_that_equals_a_word_of_the_error_does_not_split_a_group():
    ends = [failure("The flow needs a trigger", steps=[kind, *range(10, 20)]) for kind in ("trigger", "merge")]

    assert ends[0]["error_group"] == ends[1]["error_group"]


def test_a_schema_name_that_the_call_supplied_is_its_data():
    ends = [failure(f'column "{name}" does not exist', sql=f"SELECT {name} FROM t") for name in ("dob", "halvorsen")]

    assert [end["error_message"] for end in ends] == ['column "***" does not exist'] * 2
    assert ends[0]["error_group"] == ends[1]["error_group"]


@pytest.fixture
def sqlite():
    database = sqlite3.connect(":memory:")

    def error_of(statement):
        try:
            database.execute(statement)
        except sqlite3.Error as error:
            return str(error)
        return ""

    yield error_of
    database.close()


@pytest.fixture
def postgres():
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    if programs is None:
        pytest.skip("PostgreSQL is not installed")
    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "env": {"PGHOST": folder, "PGUSER": "app", "PGDATABASE": "postgres"}}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"

        def run(name, *arguments):
            return subprocess.run([programs / name, *arguments], capture_output=True, text=True, check=False, **options)

        assert run("initdb", "-D", "data", "-U", "app", "--no-sync").returncode == 0
        command = [programs / "postgres", "-D", "data", "-k", folder, "-h", "", "-F"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as server:
            try:
                until(lambda: run("pg_isready").returncode == 0)
                yield lambda statement: run("psql", "-c", statement).stderr
            finally:
                server.terminate()


@pytest.mark.parametrize("database", ["sqlite", pytest.param("postgres", marks=[pytest.mark.slow, pytest.mark.posix])])
def test_a_real_databases_errors_keep_the_schemas_names_and_each_bug_is_one_group(database, request):
    error_of = request.getfixturevalue(database)
    assert [error_of(statement) for statement in TABLES] == ["", ""]

    ends = {bug: [failure(error_of(bug.format(person))) for person in PEOPLE] for bug in BUGS}

    for bug, (first, second) in ends.items():
        assert [name for name in BUGS[bug] if name not in first["error_message"]] == []
        assert first["error_group"] == second["error_group"]
    assert len({first["error_group"] for first, _ in ends.values()}) == len(BUGS)
    assert [word for word in " ".join(PEOPLE).split() if word in json.dumps(ends)] == []
