import pytest

from mcpsight.watch.alerts.notices import Notice
from mcpsight.watch.channels.outbox import Outbox, Route
from mcpsight.watch.delivery import PartlyDeliveredError, UndeliveredError


class Channel:
    name = "slack"

    def __init__(self):
        self.messages, self.refusal = [], None

    def send(self, message, _about):
        if self.refusal:
            raise self.refusal
        self.messages.append(message)


@pytest.fixture
def channel():
    return Channel()


@pytest.fixture
def complaints():
    return []


@pytest.fixture
def outbox(home, channel, complaints):
    return Outbox(home, Route(channel, "slack", "slack"), complaints.append)


def notices(count, severity="warning"):
    return [Notice(0, "Title", severity, "shop", f"tool_{n}", "Text.") for n in range(count)]


def test_a_few_notices_are_a_message_each_and_a_second_apart(outbox, channel):
    outbox.put(notices(3))
    sent = []
    for now in (0, 0.5, 1, 2, 3):
        outbox.step(now)
        sent.append(len(channel.messages))

    assert sent == [1, 1, 2, 3, 3]


def test_a_pager_gets_each_notice_of_a_storm(outbox, channel):
    channel.takes_digests = False
    outbox.put(notices(20))
    for now in range(20):
        outbox.step(now)

    assert [message.subject for message in channel.messages] == [notice.headline for notice in notices(20)]


def test_a_storm_is_one_digest_with_the_worst_first(outbox, channel):
    outbox.put(notices(4000) + notices(1, "critical") + notices(2000))
    outbox.step(0)
    outbox.step(100)

    ((subject, body),) = channel.messages
    assert subject.startswith("6,001 alerts: 1 critical")
    assert body.startswith("- Critical")
    assert "- and 5,986 more" in body


def test_a_storm_that_trickles_becomes_digests_and_loses_nothing(outbox, channel):
    for second in range(660):
        outbox.put(notices(second < 600))
        outbox.step(second)

    counts = [int(subject.split()[0]) if subject[0].isdigit() else 1 for subject, _ in channel.messages]
    assert sum(counts) == 600
    assert len(counts) <= 30


def test_a_crash_does_not_wait_for_the_next_digest_however_much_was_sent_long_ago(outbox, channel):
    for hour in range(10):
        outbox.put(notices(20))
        outbox.step(hour * 3600)
    outbox.put(notices(1, "critical"))
    outbox.step(9 * 3600 + 1)

    assert channel.messages[-1].subject.startswith("Critical")


def test_a_message_that_some_recipients_got_is_not_sent_again(outbox, channel, complaints):
    outbox.put(notices(1))
    channel.refusal = PartlyDeliveredError("it refused b@x.org")
    outbox.step(0)
    channel.refusal = None
    outbox.step(10)

    assert (complaints, channel.messages) == (["slack: it refused b@x.org."], [])


def test_only_a_message_that_is_refused_as_malformed_is_dropped(outbox, channel, complaints):
    outbox.put(notices(2))
    channel.refusal = UndeliveredError("no", status=404)
    with pytest.raises(UndeliveredError):
        outbox.step(0)
    channel.refusal = UndeliveredError("no", status=400)
    outbox.step(10)
    channel.refusal = None
    outbox.step(20)

    assert ["tool_0" in complaint for complaint in complaints] == [True]
    assert ["tool_1" in message.subject for message in channel.messages] == [True]
