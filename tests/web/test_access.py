"""Only who has the printed address can open the dashboard."""

import stat
import sys
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
import requests
from playwright.sync_api import expect

from browser import dashboard, tile, without_token
from programs import until
from recordings import Session

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    Session(home).calls(3, "find_zebra").save()
    with dashboard(home) as url:
        yield url


@pytest.mark.parametrize("path", ["", "?view=calls", "?token=", "?token=0123", "?token=%C3%A9", "version", "live.js"])
def test_nothing_opens_without_the_token(url, path):
    answer = requests.get(without_token(url) + path, cookies={f"mcpsight-{urlsplit(url).port}": "0123"})

    assert answer.status_code == 403
    assert "the whole address that `mcpsight ui` printed" in answer.text


def test_the_token_works_alone_and_a_cookie_takes_over_so_that_no_page_holds_it(url):
    with requests.Session() as session:
        first = session.get(url + "&view=calls")
        assert "find_zebra" in first.text
        assert url.rpartition("=")[2] not in first.text
        assert "find_zebra" in session.get(without_token(url) + "?view=calls").text


def test_only_this_machine_is_served(url):
    port = urlsplit(url).port
    sockets = (each for child in psutil.Process().children() for each in child.net_connections())

    assert [each.laddr.ip for each in sockets if each.status == "LISTEN" and each.laddr.port == port] == ["127.0.0.1"]
    for headers in ({"Host": f"rebound.example:{port}"}, {"Origin": "http://localhost:1"}):
        assert requests.get(url, headers=headers).status_code == 403


@pytest.mark.posix
def test_the_browser_is_opened_through_a_private_file_and_a_second_dashboard_logs_nobody_out(
    url, home, visit, tmp_path, monkeypatch
):
    Session(home).calls(5).save()
    opener, opened = tmp_path / "browser", tmp_path / "opened"
    opener.write_text(f"#!{sys.executable}\nimport sys\nopen({str(opened)!r}, 'w').write(sys.argv[1])\n")
    opener.chmod(0o700)
    monkeypatch.setenv("BROWSER", str(opener))
    page = visit(url)
    expect(page).to_have_url(without_token(url))
    with dashboard(home, "--since", "1h") as second, page.context.browser.new_page() as page:
        file = until(lambda: opened.exists() and opened.read_text())
        folder = Path(urlsplit(file).path).parent
        assert second.rpartition("=")[2] not in file
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        for address, calls in [(url, "3"), (file, "5"), (without_token(url), "3"), (without_token(second), "5")]:
            page.goto(address)
            expect(tile(page, "Calls")).to_have_text(calls)
    assert not folder.exists()
