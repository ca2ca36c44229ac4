from conversation import Talk, text_result
from mcpsight.record.protocol.errors import Ending

PROSE = "The quick brown fox jumps over the lazy dog. "


def sizes(talk):
    return talk.events.findings(anomaly="large_reply").values("severity", "tool_name")


def test_a_tools_first_large_reply_warns(talk):
    for page, name in enumerate(("dump", "dump", "export")):
        talk.call(name, page=page).returns(PROSE * 3000)

    assert sizes(talk) == [("warning", "dump"), ("info", "dump"), ("warning", "export")]
    finding = talk.events.findings()[0]
    assert 30_000 < finding["count"] < 38_000
    assert finding["content_length"] == talk.events.ends()[0]["content_length"]


def test_only_what_a_model_reads_as_text_counts(talk):
    text = PROSE * 1500
    talk.call("copy").result(text_result(text, structuredContent={"result": text}))
    for name, size in (("photo", 10**6), ("huge photo", 9 * 10**6)):
        talk.call(name).result({"content": [{"type": "image", "mimeType": "image/png", "data": "A" * size}]})
    talk.call("file").result({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": text * 2}}]})
    talk.call("rows").result({"content": [], "structuredContent": {"rows": [text, text]}})
    talk.call("huge text").returns(text * 140)

    assert [name for _, name in sizes(talk)] == ["file", "rows", "huge text"]


def test_figures_and_other_scripts_take_more_tokens_than_prose(talk):
    for name, piece in (("prose", PROSE), ("figures", "[12.5,7],"), ("chinese", "北京今天晴")):
        talk.call(name).returns(piece * (60_000 // len(piece)))

    assert [name for _, name in sizes(talk)] == ["figures", "chinese"]


def test_a_tool_can_have_its_own_limit():
    talk = Talk(overrides={(None, "small"): {"large_reply": 100}, (None, "big"): {"large_reply": 10**6}})
    talk.call("small").returns(PROSE * 20)
    talk.call("big").returns(PROSE * 3000)

    assert sizes(talk) == [("warning", "small")]


def test_a_reply_that_the_client_refused_is_too_large_whatever_its_size(talk):
    talk.send("client", exchange="post", id=1, method="tools/call", params={"name": "dump"})
    talk.session.exchange_ended("post", Ending("ok", size=54_000, whole=False), talk.at)

    assert talk.events.findings().values("anomaly", "content_length") == [("large_reply", 54_000)]
