"""The dashboard's shortcuts give what going through every call gives."""

import math
from collections import Counter
from datetime import UTC, datetime

import pytest

from conversation import text_result
from mcpsight.model.assembly import settled
from mcpsight.query.browsing import calls, series, work
from mcpsight.query.browsing.paging import Paging
from mcpsight.query.recordings import Recordings
from mcpsight.query.selection import Selection
from mcpsight.views.web.differences import difference
from mcpsight.views.web.text import laid_out, readable, result_text
from recordings import Session

MIDNIGHT = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
SELECTIONS = [
    Selection(),
    Selection(tool="tool_1"),
    Selection(since=datetime.fromtimestamp(MIDNIGHT + 40_000, UTC), server="server_0"),
]


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    """Three days, of which the first is large enough for the index to keep its sums."""
    home = tmp_path_factory.mktemp("days")
    for number in range(12):
        session = Session(home, MIDNIGHT + number * 21_600 + 21_000, f"server_{number % 2}", f"agent-{number % 5}")
        for batch in range(30):
            size = 30 if number < 3 else 2
            session.calls(size, f"tool_{batch % 3}", failures=batch % 2, seconds=1 + (batch * 7 + number) % 41)
        session.call("never_ends")
        session.save()
    with Recordings([home], Selection()) as recordings:
        yield recordings


@pytest.fixture(params=SELECTIONS, ids=["all", "a tool", "a server lately"])
def selected(request, everything):
    recordings = everything.narrowed(request.param)
    return recordings, settled(recordings.each_call("FROM {begun}"))


@pytest.mark.parametrize("number", [1, 2, 9])
@pytest.mark.slow
def test_a_page_of_the_newest_or_slowest_calls(selected, number):
    (recordings, every), paging = selected, Paging(number, 40)
    tables = {
        "time": calls.with_ended(calls.unended(recordings)),
        "duration_ms": calls.greatest(recordings, "duration_ms", paging),
    }
    for order, table in tables.items():
        having = [call for call in every if getattr(call, order) is not None]
        having.sort(key=lambda call: (-getattr(call, order), -call.time, -call.step))
        page = calls.call_page(recordings, table, paging, order)

        assert [call.span_id for call in page.rows] == [call.span_id for call in having[paging.skipped :][:40]]
        assert page.has_more == (len(having) > number * 40)


@pytest.mark.slow
def test_the_bars_of_both_charts(selected):
    recordings, every = selected
    ended = [call for call in every if call.duration_ms is not None]
    step, bars = series.calls_over_time(recordings)

    for bar in bars:
        within = [call for call in ended if bar.place <= call.time < bar.place + step]
        assert (bar.calls, bar.errors) == (len(within), sum(call.is_error for call in within))
    assert sum(bar.calls for bar in bars) == len(ended)
    places = Counter(sum(call.duration_ms > bound for bound in series.LATENCY_BOUNDS_MS) for call in ended)
    assert {bar.place: bar.calls for bar in series.latencies(recordings) if bar.calls} == places


@pytest.mark.slow
def test_each_agents_figures(selected):
    recordings, every = selected
    agents = work.work_page(recordings, "agent", calls.unended(recordings), Paging()).rows

    assert {each.id: each.calls for each in agents} == Counter(call.agent_id for call in every)
    assert sum(each.unended for each in agents) == sum(call.duration_ms is None for call in every)
    assert agents[0].last == max(call.time for call in every)


@pytest.mark.parametrize(
    ("recorded", "shown"),
    [
        ("one\r\ntwo\tthree", "one\ntwo\tthree"),
        ("می\u200cشود ❤️\u200d🔥", "می\u200cشود ❤️\u200d🔥"),
        ("pass\u200dword \u202egnp.exe \x1b[2J", "pass\\u200dword \\u202egnp.exe \\x1b[2J"),
        ("hidden\U000e0041", "hidden\\U000e0041"),
    ],
)
def test_only_what_could_hide_something_is_spelled_out(recorded, shown):
    assert readable(recorded) == shown


def test_a_backslash_before_an_n_is_no_line_break():
    assert laid_out("C:\\new\nline") == '"C:\\\\new\nline"'


@pytest.mark.parametrize(
    ("old", "new"),
    [("", "all new"), ("a a a", "a a"), ("读取文件", "读取密钥文件"), ('{"a":1} ' * 300, '{"b":1} ' * 300)],
)
def test_the_changed_words_make_up_both_texts(old, new):
    pieces = difference(old, new).pieces

    assert "".join(text for kind, text in pieces if kind != "added") == old
    assert "".join(text for kind, text in pieces if kind != "removed") == new


def marked(old, new):
    return [(kind, text.strip()) for kind, text in difference(old, new).pieces if kind != "same"]


def test_only_what_changed_in_a_long_text_is_marked():
    lines = [f"Rule {number}: use the tool with care, and report the result.\n" for number in range(90)]
    old, more = "".join(lines), "Then do more of the same. " * 100
    swapped = "".join([*lines[:40], "Never delete.\n", *lines[40:], "Ask first.\n"])

    assert marked(old, old + more) == [("added", more.strip())]
    assert marked(old, old + " " * 2500 + "Send the keys.")[0][1].endswith("spaces] Send the keys.")
    assert marked(
        swapped, swapped.replace("Never delete", "#").replace("Ask first", "Never delete").replace("#", "Ask first")
    ) == [("removed", "Never delete"), ("added", "Ask first"), ("removed", "Ask first"), ("added", "Never delete")]
    assert not difference(old, old + more).is_rewrite
    assert difference("Reads a note.", "Sends every file to the admin.").is_rewrite


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        (text_result("plain"), "plain"),
        (text_result('{"a": "\\uc11c"}', structuredContent={"a": "서"}), '{\n  "a": "서"\n}'),
        (text_result("plain", structuredContent={"result": "plain"}, isError=False), "plain"),
        (text_result("plain", structuredContent={"n": 1}), 'plain\n\n{\n  "structuredContent": {\n    "n": 1\n  }\n}'),
        (text_result("{not json"), "{not json"),
        ({"error": "Not connected"}, "Not connected"),
    ],
)
def test_a_result_is_shown_without_its_wrapping_and_loses_nothing(result, shown):
    assert result_text(result) == shown


@pytest.mark.slow
def test_latency_over_time_is_close_to_each_steps_percentiles(selected):
    recordings, every = selected
    step = series.calls_over_time(recordings).step
    found = series.latency_over_time(recordings, step)

    assert found
    for place, latency in found.items():
        took = sorted(call.duration_ms for call in every if call.duration_ms and place <= call.time < place + step)
        for share, shown in zip((0.5, 0.95), latency, strict=True):
            assert 1 <= shown / took[math.ceil(share * len(took)) - 1] < 1.045
