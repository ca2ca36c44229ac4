import time

import pytest

from programs import recorded, until
from services import service, watching
from transcripts import ClaudeCode


def stuck(transcript, tool):
    transcript.prompt()
    for _ in range(3):
        transcript.call(tool, {}, "It broke", is_error=True, seconds=0).wait(-2.999)
    return transcript


@pytest.mark.slow
def test_watch_keeps_importing_and_tells_only_of_what_is_new(user, home, tmp_path):
    transcript = stuck(ClaudeCode(user, start=time.time() - 7200), "long_ago")
    transcript.save()

    with service() as slack, watching(tmp_path, "--import", "--slack-webhook", slack.url):
        until(lambda: len(recorded(home).ends()) == 3)
        transcript.now = time.time()
        stuck(transcript, "just_now").save()
        until(slack.texts)

    assert len(recorded(home).ends()) == 6
    assert ["just_now" in text for text in slack.texts()] == [True]
