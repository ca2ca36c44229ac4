"""`watch` as a process, against a webhook that fails and throttles, and a real SMTP server."""

import email
import email.policy
import json
import ssl
import time
from contextlib import contextmanager
from email.utils import formatdate

import pytest
import trustme
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult

from mcpsight.watch.delivery import UndeliveredError, post
from programs import everything_in, free_port, invoke, mcpsight, until
from recordings import Session
from services import service, watching

pytestmark = pytest.mark.filterwarnings("ignore:.*(login_data|Requiring AUTH)")

SECRET = "s3cr3t/#word"
LOGIN = "alerts%40example.org:s3cr3t%2F%23word"


@pytest.fixture
def slack():
    with service() as server:
        server.flag = f"--slack-webhook={server.url}/services/T0/s3cr3t"
        yield server


@pytest.fixture
def tls(tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    return context


@contextmanager
def mail_server(scheme="smtp", login=LOGIN, **options):
    class Inbox(list):
        async def handle_RCPT(self, _server, _session, envelope, address, _options):  # noqa: N802
            if address.startswith("gone@"):
                return "550 No such user"
            envelope.rcpt_tos.append(address)
            return "250 OK"

        async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
            self.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    def authenticate(_server, _session, _envelope, _mechanism, given):
        inbox.logins += 1
        return AuthResult(success=given.password == SECRET.encode(), handled=False)

    inbox, port = Inbox(), free_port()
    inbox.logins = 0
    inbox.flags = [
        f"--smtp-url={scheme}://{login}{'@' * bool(login)}127.0.0.1:{port}",
        "--email-to=a@x.org; Bo <b@x.org>",
    ]
    controller = Controller(inbox, "127.0.0.1", port, authenticator=authenticate, auth_require_tls=False, **options)
    controller.start()
    try:
        yield inbox
    finally:
        controller.stop()


@pytest.mark.slow
def test_an_alert_gets_through_failures_and_throttling_and_is_followed_by_its_end(home, tmp_path, slack):
    slack.answers += [(500, {}, b"rollup_error"), (429, {"Retry-After": "3"}, b"rate_limited")]

    with watching(tmp_path, slack.flag, "--alert-window=3s") as watch:
        Session(home, server="<!channel> & *co*").calls(20, failures=20).save()
        until(lambda: slack.tried)
        Session(home, server="<!channel> & *co*").calls(20).save()
        until(lambda: len(slack.accepted) == 2)

    assert slack.texts()[0].startswith("Warning: Tool is failing (query_db on &lt;!channel&gt; &amp; *co*)\n")
    assert slack.texts()[1].startswith("Resolved: Tool is failing")
    assert json.loads(slack.accepted[0].body)["mrkdwn"] is False
    assert slack.tried[2].time - slack.tried[1].time >= 3
    assert "slack: it answered 500" in watch.output()
    assert "PRIVATE" not in "".join(slack.texts())
    assert "s3cr3t" not in watch.output() + everything_in(home)


@pytest.mark.slow
@pytest.mark.posix
def test_killed_it_loses_no_alert_and_stopped_it_repeats_none(home, tmp_path, slack):
    slack.usually = 503, {}, b""
    with watching(tmp_path, slack.flag) as watch:
        Session(home).loops("first").save()
        until(lambda: slack.tried)
        watch.kill()
    Session(home).loops("second").save()
    slack.usually = 200, {}, b"ok"
    with watching(tmp_path, slack.flag) as watch:
        until(lambda: "second" in "".join(slack.texts()))
    before = slack.texts()
    with watching(tmp_path, slack.flag):
        Session(home).loops("third").save()
        until(lambda: "third" in "".join(slack.texts()))

    assert "first" in before[0]
    assert (watch.returncode, len(slack.texts())) == (0, len(before) + 1)


@pytest.mark.slow
def test_a_dead_webhook_does_not_hold_up_email(home, tmp_path, slack, tls):
    slack.usually = slack.never_answers
    with mail_server(tls_context=tls, require_starttls=True) as inbox, watching(tmp_path, slack.flag, *inbox.flags):
        Session(home, server="a\r\nBcc: c@x.org =?utf-8?q?=0A?= 한").loops("made up").save()
        until(lambda: inbox and slack.tried)
        slack.closing.set()

    (mail,) = inbox
    assert mail["Subject"] == "[mcpsight] Warning: Agent is looping (_other on a\\r\\nBcc: c@x.org = ?utf-8?q?=0A?= 한)"
    assert (mail["From"], mail["To"], mail["Bcc"]) == ("alerts@example.org", "a@x.org, b@x.org", None)
    assert "made up" not in mail.get_content()


@pytest.mark.slow
def test_a_second_watch_is_refused(tmp_path):
    with watching(tmp_path):
        second = mcpsight("watch")

    assert (second.returncode, "another `mcpsight watch`" in second.stderr) == (2, True)


def test_a_trial_message_goes_to_each_channel(slack, tls):
    with mail_server("smtps", ssl_context=tls) as inbox:
        done = invoke("watch", "--test", slack.flag, *inbox.flags)

    assert (done.exit_code, len(slack.texts()), len(inbox)) == (0, 1, 1)


def test_one_refused_address_is_named():
    with mail_server(login="") as inbox:
        done = invoke("watch", "--test", *inbox.flags, "--email-to=a@x.org, gone@x.org")

    assert (done.exit_code, len(inbox), "refused gone@x.org" in done.stderr) == (1, 1, True)


def test_a_relay_on_this_machine_needs_no_tls():
    with mail_server(login="") as inbox:
        assert (invoke("watch", "--test", *inbox.flags).exit_code, len(inbox)) == (0, 1)


@pytest.mark.parametrize("fault", ["offers no STARTTLS", "TLS failed", "refused the login"])
def test_a_password_goes_only_over_verified_tls_and_is_never_printed(tls, monkeypatch, fault):
    if fault == "TLS failed":
        monkeypatch.delenv("SSL_CERT_FILE")
    login = "me:s3cr3t" if fault == "refused the login" else LOGIN
    with mail_server(login=login, tls_context=None if "STARTTLS" in fault else tls) as inbox:
        done = invoke("watch", "--test", *inbox.flags)

    assert (done.exit_code, inbox, bool(inbox.logins)) == (1, [], fault == "refused the login")
    assert fault in done.stderr
    assert "s3cr3t" not in done.output


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ([], "nowhere to send"),
        (["--slack-webhook=hooks.example/s3cr3t"], "must be a URL"),
        (["--smtp-url=smtp://me:s3cr3t@127.0.0.1"], "needs both"),
        (["--smtp-url=smtp://me:s3cr3t/x@127.0.0.1", "--email-to=a@x.org"], "Percent-encode"),
        (["--smtp-url=smtp://me:12#s3cr3t@127.0.0.1", "--email-to=a@x.org"], "Percent-encode"),
        (["--smtp-url=smtp://127.0.0.1", "--email-to=nobody"], "must be addresses"),
    ],
)
def test_a_bad_setting_gets_one_line_without_its_value(flags, advice):
    done = invoke("watch", "--test", *flags)

    assert (done.exit_code, done.stderr.count("\n"), advice in done.stderr) == (2, 1, True)
    assert "s3cr3t" not in done.stderr


def test_retry_after_may_be_a_date_and_a_redirect_is_not_followed(slack):
    slack.answers += [(429, {"Retry-After": formatdate(time.time() + 600, usegmt=True)}, b"")]
    slack.answers += [(307, {"Location": slack.url + "/elsewhere", "Retry-After": "soon"}, b"")]
    waits = []
    for _ in range(2):
        with pytest.raises(UndeliveredError) as failure:
            post(slack.url, b"{}", {}, 30)
        waits.append(failure.value.retry_after)

    assert (waits, len(slack.tried)) == ([pytest.approx(600, abs=60), None], 2)
