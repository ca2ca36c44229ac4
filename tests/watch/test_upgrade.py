"""released_home/ is as version 0.1.0 left it: with an incident, a hung call, two unsent messages and a question."""

import json
import shutil
from pathlib import Path

import pytest

from mcpsight.settings import Settings
from mcpsight.watch.alerts.incidents import Incidents
from mcpsight.watch.base import Reader, shared_readers
from mcpsight.watch.chain_files import ChainFiles
from mcpsight.watch.channels.outbox import Outbox, Route
from mcpsight.watch.channels.slack import Slack
from mcpsight.watch.diagnosis.model import Model
from mcpsight.watch.diagnosis.sink import Diagnoses
from mcpsight.watch.file_metrics import FileMetrics
from mcpsight.watch.otlp.endpoint import endpoints
from mcpsight.watch.otlp.export import Export
from programs import recorded
from recordings import Session
from services import catch_up, service

STOPPED = 1_780_000_070


@pytest.fixture
def settings(home):
    shutil.copytree(Path(__file__).with_name("released_home"), home)
    return Settings(home)


def test_unsent_messages_are_sent(settings):
    with service() as slack:
        outbox = Outbox(settings.home, Route(Slack(slack.url), "slack", "slack"), pytest.fail)
        for second in range(4):
            outbox.step(STOPPED + second)

    assert [text.splitlines()[0] for text in slack.texts()] == [
        "Warning: Tool is failing (query_db on shop)",
        "Warning: Call hung (export on shop)",
    ]


def test_open_incidents_chains_and_counts_go_on(settings):
    told = []
    metrics = FileMetrics(settings, pytest.fail)
    sinks = [Incidents(settings, STOPPED, told.extend, pytest.fail), ChainFiles(settings, pytest.fail), metrics]
    (reader,) = shared_readers(sinks)

    def value(name, **labels):
        return metrics.metrics.registry.get_sample_value(name, {"server": "shop", **labels})

    catch_up(reader, STOPPED + 1)
    assert (told, list(settings.home.glob("chains/*"))) == ([], [])
    assert value("mcp_tool_calls_total", tool_name="query_db", outcome="tool_error") == 3
    assert value("mcp_tool_calls_in_flight", tool_name="export") == 1

    catch_up(reader, STOPPED + 5000)
    assert [notice.headline for notice in told] == ["Expired: Tool is failing (query_db on shop)"]
    (file,) = settings.home.glob("chains/*")
    assert json.loads(file.read_text())["summary"]["steps"] == 11


def test_an_outage_and_the_findings_that_version_0_2_knew_of_go_on(home):
    shutil.copytree(Path(__file__).parents[1] / "rules/home_of_0_2", home)
    told, stopped = [], 1_800_000_240
    reader = Reader(incidents := Incidents(Settings(home), stopped, told.extend, pytest.fail))
    for second in range(0, 60, 5):
        catch_up(reader, stopped + second)
    assert (told, [alert.rule for alert in incidents.firing()]) == ([], ["server_down"])

    session = Session(home, stopped + 60, agent="another").loops()
    asked = session.call("ask")
    session.wait(30)
    asked.fails()
    session.save()
    for second in range(90, 200, 5):
        catch_up(reader, stopped + second)

    assert [notice.headline for notice in told] == ["Resolved: Server is down (shop)"]


def test_export_repeats_no_span(settings):
    with service(b"") as receiver:
        export = Export(settings, "traces", endpoints(receiver.url, {})["traces"], STOPPED, {}, pytest.fail)
        catch_up(Reader(export), STOPPED + 4000)

    assert [(b"mcp chain" in each.body, b"tools/call" in each.body) for each in receiver.accepted] == [(True, False)]


def test_a_waiting_question_is_asked(settings):
    with service(b'{"choices": [{"message": {"content": "A lock."}}]}') as model:
        chosen = Settings(settings.home, diagnosis_url=model.url, diagnosis_model="small")
        catch_up(Reader(Diagnoses(chosen, Model(chosen, {}), STOPPED, pytest.fail)), STOPPED + 1)

    assert recorded(settings.home).where(event="diagnosis").values("anomaly", "summary") == [("hung_call", "A lock.")]
