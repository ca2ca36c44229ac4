import time

from markdown_it import MarkdownIt

from conversation import tool
from programs import invoke
from recordings import Session

DAY = 86400


def summary(*arguments):
    return invoke("report", "--markdown", *arguments).stdout


def test_it_compares_with_the_period_before_and_names_tenants_but_no_users(home):
    Session(home, time.time() - 10 * DAY).by("lovelace", "acme").calls(50).save()
    session = Session(home, time.time() - DAY).by("lovelace", "acme").calls(75, failures=2)
    session.by("hopper", "initech").calls(25).save()
    (home / "config.toml").write_text("slo = 0.98")

    text = summary("--since", "7d")
    assert "**100 calls, availability 98%:** 2 failed by the server's fault" in text
    assert "The period before had 50 calls and availability 100%. Change in calls: +100%." in text
    assert "`shop` over 30 days: 98.666% against an objective of 98%, 33% of the error budget left" in text
    assert ("| `acme` | 75 | +50% | 2.7% |" in text, "| `initech` | 25 | new |" in text) == (True, True)
    assert "2 calls, 1 user in 1 tenant" in text
    assert not any(name in text + summary("--user", "lovelace") for name in ("lovelace", "hopper"))


def test_it_fits_one_screen_however_much_there_is(home):
    for number in range(20):
        session = Session(home, server=f"server-{number}").by("ada", f"tenant-{number}")
        session.lists(tool("find", required=["query"]))
        session.calls(9, "find", failures=9).calls(3, failures=1).save()
    (home / "config.toml").write_text("slo = 0.99")

    assert summary("--since", "1d").count("\n") <= 40


def test_with_no_calls_availability_is_not_known():
    assert "availability is not known" in summary()


def test_strangers_text_stays_text(home):
    hostile = "a`|<b>x</b>``[l](http://e.example)\n# ![i](x)\\"
    session = Session(home).by("ada", "acme")
    session.lists(tool("find", required=["query"]))
    for event in session.calls(9, "find", failures=9).calls(3, failures=3).events.where(event="call"):
        event |= {"server": hostile, "tenant": hostile}
        event |= {"error_message": hostile, "raised_at": hostile, "cause": hostile} if event.get("is_error") else {}
        event |= {"invalid_fields": {hostile: "required, but missing"}} if "invalid_fields" in event else {}
    session.save()

    html = MarkdownIt("commonmark").enable("table").render(summary("--tenant", hostile))
    assert not any(tag in html for tag in ("<b>", "<a ", "<img", "<h1"))
    assert html.count("<td") == 3 * 7
    assert "<code>a`|&lt;b&gt;" in html


def test_it_is_refused_beside_json():
    done = invoke("report", "--markdown", "--json")

    assert (done.exit_code, done.stderr.count("\n")) == (2, 1)
