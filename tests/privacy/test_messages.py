import json
import unicodedata
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from conversation import Talk, tool
from mcpsight.privacy import Context, Privacy
from mcpsight.privacy.vocabulary import is_common


def stored(talk, text, **arguments):
    talk.call("failing", **arguments).fails(text)
    return talk.events.ends()[-1]["error_message"]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ('<input type="password" value="Tr0ub4dor&3"/> intercepts', '<input type="password" value="***"/> intercepts'),
        ("resolved to <a>Pay now</a>", "resolved to <a>***</a>"),
        ("failed [parameters: ('Jo', 'positive')] again", "failed [parameters: ***] again"),
        ("DETAIL: Key (name)=(Jo Example) already exists.", "DETAIL: Key (name)=(***) already exists."),
        ("Failed query: insert Jo\nparams: Jo,positive", "Failed query: ***\nparams: ***"),
        ("Command '['db', '-pTr0ub4dor']' returned status 1.", "Command '***' returned status 1."),
        ("cannot open /Users/Jo Example/tax return 2024.pdf for reading", "cannot open *** for reading"),
        (r"open C:\Users\Jo K\My Documents\tests\taxes 2026.xlsx: denied", "open ***: denied"),
        (r"cannot open C:\Users\Jo Example\hiv results.docx: denied", "cannot open ***: denied"),
        ("Command 'rm' is not allowed", "Command '***' is not allowed"),
        ("no row with name = Jo on clinic.health:443", "no row with name = *** on ***"),
        ("/home/jo/x not in /srv/a, ~/b", "*** not in ***, ***"),
        ("GET api.example.org/users/jo?x=1 failed with 500", "GET *** failed with 500"),
        ("getaddrinfo ENOTFOUND db.acme-health.com", "getaddrinfo ENOTFOUND ***"),
        ("connect ECONNREFUSED 10.1.2.3", "connect ECONNREFUSED ***"),
        ("User[id=5, name=Jo Ekberg, city=Oslo] rejected", "User[id=***, name=***, city=***] rejected"),
        ("bad row {Jo Example 47} in (7, Amy, null)", "bad row {***} in (***, ***, null)"),
        ("name: Jo Example, born 3 February 1980", "name: ***, born ***"),
        ("no user “李明” or «Иван» or `jo`", "no user “***” or «***» or `***`"),
        ("cannot convert 'O'Brien' here", "cannot convert '***' here"),
        ("User marta.k not found", "User *** not found"),
        ("jsmith42 has no access to acme-payroll or marta_k", "*** has no access to *** or ***"),
        ("Access denied for marta@localhost in #layoffs", "Access denied for *** in ***"),
        ("Order A-1001 belongs to C88213", "Order *** belongs to ***"),
        ("password authentication failed for user marta", "password authentication failed for user ***"),
        ("cannot charge Marta Kowalski twice", "cannot charge *** twice"),
        ("Пользователь Иванов не найден", "Пользователь *** не найден"),
        ('{"error":"User marta.k is locked"}', "User *** is locked"),
        ('Get "https://h.io/u?id=7": dial tcp: i/o timeout', 'Get "***": dial tcp: i/o timeout'),
        ("login -pS3cr3tpw or aHVudGVyMg== failed", "login -*** or ***== failed"),
        ("Invalid value: lindqvist", "Invalid value: ***"),
        ("The slot is booked by Okonkwo until 3 March", "The slot is booked by *** until ***"),
        ("Okonkwo's calendar is private. Ask Berg", "***'s calendar is private. Ask ***"),
        ("The duplicate key value is (Okonkwo).", "The duplicate key value is (***)."),
        ("No such container: oncology", "No such container: ***"),
        ("Available sheets: layoffs, salaries\n- oncology", "Available sheets: ***, ***\n- ***"),
        ("dial tcp: lookup payrolldb on the network", "dial tcp: lookup *** on the network"),
        ("Row 48213 has a balance of 4820", "Row *** has a balance of ***"),
        ("error in SELECT pay FROM staff WHERE age > 47 - no index", "error in *** - no index"),
        ("bad entry\n 2 | notes: bipolar disorder\nbipolar too\n   ^", "bad entry\n *** | ***\n***\n   ^"),
        ("got 3 columns: chidi,47,asthma", "got 3 columns: ***"),
        ("cannot convert\n7  chidi  asthma", "cannot convert\n***"),
        ("undefined method `up' for #<User age: 47>", "undefined method `up' for #<User age: ***>"),
        ("kein »jo«, ”jo” oder \u201ajo\u2018 hier", "kein »***«, ”***” oder \u201a***\u2018 hier"),
        ("用户 欧阳娜 不存在:北京", "用户 *** 不存在:***"),
        ("佐藤さんは存在しません 박지훈을(를) 찾을 수 없습니다", "***さんは存在しません ***을(를) 찾을 수 없습니다"),
        ("(550, b'<jo@x.se>: Recipient rejected')", "(***, ***'<***>: Recipient rejected')"),
        ("IOException: closed\n\tat a.B.read(Native Method)\n   at A.B() in C:\\a.cs:line 4", "IOException: closed"),
        ("cannot save\nage: 47\nexit code: 2\n[name] => jo", "cannot save\nage: ***\nexit code: 2\n[name] => ***"),
        ("ValueError: tremblay is not in list", "ValueError: *** is not in list"),
        ("cat: lindgren: No such file or directory", "cat: ***: No such file or directory"),
        ("tags.Vasquez\n  Input should be valid", "***\n  Input should be valid"),
        ("Invalid count: -48213 (-32602)", "Invalid count: -*** (-32602)"),
        ("cut short at 'Jo Exam", "cut short at '***"),
        ('{"error":"No user \'Jo\'","code":404,"name":"Jo"}', "No user '***' (code 404)"),
        ("(1062, \"Duplicate entry 'Jo' for key\")", "(1062, \"Duplicate entry '***' for key\")"),
        ("charged 1,234,567.50 or 1.234,50 or 4 711 or $47", "charged *** or *** or *** or ***"),
        (
            'Error: no\n  File "/home/jo/s.py", line 3, in f\n    lookup(jo)\nValueError: no',
            "Error: no\nValueError: no",
        ),
    ],
)
def test_what_stands_where_data_stands_is_masked_though_no_call_held_it(talk, text, kept):
    assert stored(talk, text) == kept


@pytest.mark.parametrize(
    "text",
    [
        "'contents' is a required property",
        "Timeout 5000ms exceeded",
        "The size of 9123456 bytes is over the rate limit of 60",
        "Field is required. Job is still running. An error came from Settings. Do not retry",
        "invalid_grant: the pod has no kubelet",
        "no such table: order_items",
        "The user's file isn't there, and the users' folder can't be read",
        "'NoneType' object has no attribute 'get'",
        "('Connection aborted.', RemoteDisconnected('Remote end closed connection without response'))",
        "Client error '404 Not Found', [Errno 111] Connection refused",
        "Invalid token: expired. Missing API key: set ACME_API_KEY",
        "Use read/write mode and/or application/json over HTTP/1.1",
        "Element not found on the page: Internal Server Error",
        "Use the format DD/MM/YYYY",
        "The limit must be positive",
        "Input should be less than or equal to 2500",
        "page.goto: net::ERR_NAME_NOT_RESOLVED",
        "sqlite3.OperationalError: client.frobnicate is not a function",
        "Slack said not_authed to a non-idempotent OAuth2 call over IPv6",
        "ORA-00942: no such view, or error code P2002",
        "keepalive_timeout must be 0-65535 for client.connect in jinja2",
        "Could not connect to Zotero. Make sure Zotero is running, and check the Zotero API key",
        "Invalid alignment. Valid values: justify, centred, italic",
        "The maximum length is 8192, but line 1204 has 9000 characters",
        "SQLSTATE[23000]: Error 1213 (40001): Duplicate key",
        "Environment variable 'ACME_TOKEN' is not set, and name 'frob' is not defined",
        'rpc error: desc = "transport: connection refused"',
        "Only SELECT statements may read FROM this database",
        "Die Eingabe ist nicht erlaubt",
        "Cannot find module 'left-pad'",
        "Call 'summon_champion' first, with a 'region' of 'north' or 'south'",
        "The selected champion is invalid",
        "查询失败: 文件不存在",
    ],
)
def test_the_servers_words_stay_though_recent_traffic_held_them(talk, text):
    region = {"enum": ["north", "south"]}
    talk.lists(tool("summon_champion", properties={"region": region}), tool("failing"))
    page = "An element of the page was not found: 404. Our champion is positive. 文件 查询 存在 失败. Server error."
    talk.call("summon_champion").returns(page)

    assert stored(talk, text, sql="CREATE TABLE content (require)", timeout=5000) == text


@pytest.mark.parametrize(
    ("value", "text", "kept"),
    [
        ("Tr0ub4dor&3!", "login failed for Tr0ub4dor&3!", "login failed for ***"),
        ("Amy Wu", "no patient Wu, Amy", "no patient ***, ***"),
        ("José García", "no JOSE GARCIA, jose_garcia or JoseGarcia", "no ***, *** or ***"),
        ("Søren Müller", "soren or mueller is locked", "*** or *** is locked"),
        ("Max Page", "cannot charge Max Page now", "cannot charge *** now"),
        ("请查询李明的病历", "用户李明没有权限", "用户***没有权限"),
        ("Amy Wu", "找不到用户Amy Wu的记录", "找不到用户***的记录"),
        ("山田太郎", "山田太郎さんは見つかりません", "***さんは見つかりません"),
        ("김민수", "김민수님을 찾을 수 없습니다", "***님을 찾을 수 없습니다"),
        ("Иванов", "Нет доступа для Иванова", "Нет доступа для ***"),
        ("राहुल शर्मा", "रोगी राहुल शर्मा नहीं मिला", "***"),
        ("สมชาย", "ไม่พบผู้ป่วยสมชายในระบบ", "***"),
        ("4111111111114242", "card ending 4242 declined", "card ending *** declined"),
        (47, "too old at 47", "too old at ***"),
        (4711, "invalid code 4711", "invalid code ***"),
        ("open-window-table", "account open-window-table is locked", "account *** is locked"),
        ("order_items", "no such table: order_items", "no such table: ***"),
    ],
)
@pytest.mark.parametrize("where", ["this call", "an earlier call", "a result", "a resource"])
def test_a_value_is_masked_wherever_it_was_seen(talk, where, value, text, kept):
    if where == "an earlier call":
        talk.call("earlier", deep=[{"value": value}]).returns()
    elif where == "a result":
        talk.call("earlier").returns(json.dumps({"value": value}))
    elif where == "a resource":
        talk.ask("resources/read", {"uri": "a://b"}).result({"contents": [{"text": json.dumps([{"a": value}])}]})

    assert stored(talk, text, **({"value": value} if where == "this call" else {})) == kept


SCRIPTS = ["a-z", "à-öa-z", "\u0430-я", "\u03b1-ω", "א-ת", "\u0627-غ", "क-ह", "ก-ฮ", "ァ-ヶ", "一-龥", "가-힣"]
WORDS = st.sampled_from(SCRIPTS).flatmap(lambda letters: st.from_regex(f"[{letters}]{{4,9}}", fullmatch=True))
SPELLINGS = [str, str.upper, str.title, quote, ascii, json.dumps, lambda text: unicodedata.normalize("NFD", text)]


@given(
    words=st.lists(WORDS.filter(lambda word: not is_common(word)), min_size=1, max_size=3),
    separator=st.sampled_from([" ", "-", "_", ", ", "\n", "/"]),
    place=st.sampled_from(["argument", "key", "text", "json", "structured"]),
    spelling=st.sampled_from(SPELLINGS),
    calls_between=st.integers(0, 5),
)
def test_no_planted_value_survives(words, separator, place, spelling, calls_between):
    talk, value = Talk(), separator.join(words)
    call = talk.call("plant", **{"argument": {"a": [value]}, "key": {"a": {value: 1}}}.get(place, {}))
    texts = {"text": f"Found {value} today", "json": json.dumps([{"name": value}])}
    structured = {"structuredContent": {"name": value}} if place == "structured" else {}
    call.result({"content": [{"type": "text", "text": texts.get(place, "")}], **structured})
    for number in range(calls_between):
        talk.call("other", number=number).fails("no luck") if number % 2 else talk.call("other").returns("x" * 9000)

    echo = spelling(value).strip("'\"")
    kept = stored(talk, f"Unable to update {echo} because the record is locked")

    start, end = "Unable to update ", " because the record is locked"
    assert (kept[: len(start)], kept[-len(end) :]) == (start, end)
    assert [char for char in kept[len(start) : -len(end)] if char.isalnum()] == []


@pytest.mark.parametrize("table", ["orders", "patients"])
def test_a_word_of_a_statement_goes_and_its_keywords_stay(talk, table):
    assert stored(talk, f"no such table: {table}", sql=f"DROP TABLE {table}") == "no such table: ***"


def test_a_repeated_error_is_no_value(talk):
    text = "The sensor has not been calibrated since the last restart"

    assert [stored(talk, text) for _ in range(2)] == [text] * 2


def test_a_common_word_of_one_calls_arguments_stays_in_anothers_error(talk):
    talk.call("search", query="input", kind="table", state="archived").returns()

    assert stored(talk, "Invalid input: the table is archived") == "Invalid input: the table is archived"


def test_a_note_of_common_words_is_masked_where_an_error_repeats_it(talk):
    talk.call("read").returns("Note: the customer missed two payments and the account was closed. Call back.")

    assert stored(talk, "Blocked: missed two payments and the account was closed") == "Blocked: ***"


def test_a_large_result_does_not_push_out_an_argument(talk):
    talk.call("find", name="open window").returns()
    for _ in range(30):
        talk.call("read").returns("lorem ipsum " * 10_000)

    assert stored(talk, "cannot find open window here") == "cannot find *** here"


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Lindqvist has no account", "*** has no account"),
        ("Mailbox full for lindqvist", "Mailbox full for ***"),
        ("Patient Rose Hill was admitted with asthma", "Patient *** was admitted with ***"),
        ("Grant was removed, ask Will Page or A. Banks", "*** was removed, ask *** or A. ***"),
        ("Target has an overdue invoice", "*** has an overdue invoice"),
        ("Cannot merge Global Payments with First Data", "Cannot merge *** with ***"),
        ("duplicate record for mark price", "duplicate record for ***"),
        ("Account of BLUE WATER TRADING is frozen", "Account of *** is frozen"),
        ("Page is on leave", "*** is on leave"),
        ("Long was moved by Li Na", "*** was moved by ***"),
        ("User long is locked", "User *** is locked"),
        ("An Nguyen and DE LA CRUZ share a phone", "*** and *** share a phone"),
        ("Cannot ship to Mobile", "Cannot ship to ***"),
        ("The patient is in recovery, and has relapsed", "The patient is in ***, and has ***"),
        ("Okonkwo has a high risk pregnancy", "*** has a ***"),
        ("Okonkwo is a minor", "*** is a ***"),
        ("The result is positive", "The result is ***"),
        ("Patient is 47 and has MS", "Patient is *** and has ***"),
        ("Walker is over the credit limit of 500", "*** is over the credit limit of ***"),
        ('column "Lindqvist" does not exist', 'column "***" does not exist'),
        ('Table "okonkwo" is reserved', 'Table "***" is reserved'),
    ],
)
def test_what_the_servers_own_records_say_about_a_person_is_not_stored(talk, text, kept):
    assert stored(talk, text) == kept


def test_tool_definitions_vouch_for_their_words_but_not_for_examples_choices_or_illnesses(talk):
    about = "Tunes the frobnicator in Acmetron for the diabetes clinic. Takes a name, e.g. Okonkwo or lindqvist."
    talk.lists(tool("failing", about, properties={"ward": {"enum": ["maternity", "burns"]}}))

    assert stored(talk, "Acmetron has no frobnicator") == "Acmetron has no frobnicator"
    assert stored(talk, "Okonkwo (lindqvist) has diabetes in maternity") == "*** (***) has *** in ***"
    assert stored(talk, "ward must be maternity or burns") == "ward must be maternity or burns"


def test_a_descriptions_ordinary_words_do_not_vouch_for_names(talk):
    about = "Mark a bill as paid in Stripe, or grant access to a page."
    talk.lists(tool("failing", about, properties={"pregnant": {}}))

    assert stored(talk, "Mark was added to Stripe by Page for Bill") == "*** was added to Stripe by *** for ***"
    assert stored(talk, "Grant is pregnant") == "*** is ***"


@pytest.mark.parametrize(
    ("text", "constants", "kept"),
    [
        ("frobnicator of Okonkwo is wonky", ["frobnicator of ", " is wonky"], "frobnicator of *** is wonky"),
        ("frobnicator of Okonkwo is wonky", ["frobnicator of %s is wonky"], "frobnicator of *** is wonky"),
        ("Wonky after 17 turns of 'crank'", ["Wonky after 17 turns of 'crank'"], "Wonky after 17 turns of 'crank'"),
        ("Wonky: Ada Okonkwo", ["Wonky: ", "Ada Okonkwo"], "Wonky: ***"),
        ("Wonky 'crank' here", ["Wonky '", "' here", "crank"], "Wonky '***' here"),
    ],
)
def test_the_raising_codes_templates_are_kept_and_its_values_are_not(text, constants, kept):
    assert Privacy("shape", b"key").error(text, Context(), constants).message == kept


@pytest.mark.parametrize(
    ("error", "kept"),
    [
        (
            {"details": {"errors": [{"message": "Node 'Jo' not found"}, {"message": "No"}]}, "error": "Cannot apply"},
            "Cannot apply: Node '***' not found",
        ),
        (
            {"error": {"code": 403, "message": "Quota exceeded"}, "input": {"message": "see you"}},
            "Quota exceeded (code 403)",
        ),
        ([{"path": ["items", 0, "size"], "message": "Required"}], "Required (field 'size')"),
        ({"error": json.dumps({"message": "Bad gateway"})}, "Bad gateway"),
        ({"status": "error", "content": "The model is not available"}, "The model is not available"),
        ({"error": "Not saved", "record": {"description": "a private note"}}, "Not saved"),
    ],
)
def test_of_json_the_sentence_and_its_first_nested_reason_are_kept(talk, error, kept):
    assert stored(talk, f"Upstream error: {json.dumps(error, indent=2)}") == f"Upstream error: {kept}"


def test_a_long_value_leaves_room_for_the_cause(talk):
    assert stored(talk, f"GET https://h.example/{'a/' * 500} failed: status 503") == "GET *** failed: status 503"


def test_an_unflagged_error_is_masked_as_any_other(talk):
    talk.call("find").returns("lindqvist")
    talk.call("update").returns("Error: cannot update lindqvist in /srv/db")

    end = talk.events.ends()[-1]
    assert (end["outcome"], end["error_message"]) == ("unflagged_error", "Error: cannot update *** in ***")
