import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from programs import MCPSIGHT, everything_in, free_port, recorded, serving, until
from sdk_client import connect, wrapped

CLINIC = [sys.executable, str(Path(__file__).with_name("clinic.py"))]
VALUES = "josephine vantongeren seropositive hồng 王小 小明 48,213 48213.5 tr0ub4dor dbadmin "
VALUES += "hookpath xylophone oncology zebra"


@contextmanager
def clinic_under(tap):
    if tap != "proxy":
        yield wrapped(*CLINIC) if tap == "wrap" else [*CLINIC, "instrument"]
        return
    inner, outer = free_port(), free_port()
    with serving([*CLINIC, str(inner)], inner) as target:
        command = [MCPSIGHT, "proxy", "--target", f"{target}/mcp", "--listen", f"127.0.0.1:{outer}"]
        with serving(command, outer) as url:
            yield f"{url}/mcp"


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize("tap", ["wrap", "proxy", "instrument"])
async def test_errors_of_real_libraries_keep_their_sentence_and_lose_their_data(tap, home):
    failures = [
        ("bill", {}, "Cannot bill ***: 找不到***的记录"),
        ("reconnect", {}, "login refused for *** with ***"),
        ("query", {"sql": "DROP TABLE oncology_visits"}, "no such table: ***"),
        ("insert", {}, "UNIQUE constraint failed: patients.name\n[SQL: ***]\n[parameters: ***]"),
        ("notify", {"port": free_port()}, "Max retries exceeded with url: *** (Caused by NewConnectionError"),
        ("backup", {}, "Command '***' returned non-zero exit status 3."),
        ("validate", {}, "Input should be a valid integer, unable to parse string as an integer"),
    ]
    if chromium := shutil.which("chromium"):
        failures.append(
            ("click", {"chromium": chromium}, 'strict mode violation: locator("***") resolved to 2 elements')
        )
    config = {"db": {"user": "dbadmin", "password": "Tr0ub4dor&3"}, "typed": "Zebra crossing"}

    with clinic_under(tap) as target:
        async with connect(target) as client:
            await client.call_tool("remember", {"config": config})
            await client.call_tool("find_patient", {})
            sent = [(await client.call_tool(name, arguments)).content[0].text for name, arguments, _ in failures]
            until(lambda: len(recorded(home).ends()) == 2 + len(failures))

    for end, (_, _, sentence) in zip(recorded(home).ends()[2:], failures, strict=True):
        assert sentence in end["error_message"]
    on_the_wire, stored = " ".join(sent).lower(), everything_in(home).lower()
    assert all(value in on_the_wire for value in ("josephine", "48,213", "tr0ub4dor", "hookpath", "xylophone"))
    assert [value for value in VALUES.split() if value in stored] == []
    if tap == "instrument":
        assert recorded(home).where(logger="clinic").values("message") == ["found ***", "admitting *** as ***"]
