import json
from pathlib import Path

import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

from mcpsight.client_configs import plans
from mcpsight.client_configs.config import Config, ConfigSource
from mcpsight.client_configs.document import ConfigError, Span
from mcpsight.client_configs.editing import Change, Splice
from mcpsight.client_configs.known import OTHER

pytestmark = pytest.mark.posix

INSTALL = plans.Install(["/bin/mcpsight"], "/recordings")
OURS = ["wrap", "--name", "a", "--home", "/recordings", "--"]


def parsed(text, kind="json"):
    return Config(ConfigSource(OTHER, Path(f"config.{kind}")), text.encode())


def after(step, text, kind="json"):
    config = parsed(text, kind)
    return config.changed([c for entry in config.entries if isinstance(c := step(config, entry), Change)]).decode()


def server(fields):
    return f'{{"servers": {{"a": {{{fields}}}}}}}'


@pytest.mark.parametrize(
    "fields",
    [
        '"command": "x"',
        '"command": "x",',
        '"command" /* a */ : /* b */ "x" /* c */ , "env": {}',
        '"command"\n:\n"x"',
        '"comm\\u0061nd": "\\u0078"',
        '"command": "x", "args": []',
        '"command": "x", "args": [ ]',
        '"command": "x", "args": [\n  ]',
        '"command": "x", "args": [ // "gone"\n]',
        '"args": [], "command": "x"',
        '"command": "old", "args": ["old"], "args": [], "command": "x"',
        '"command": "old", "args": ["old"]}, "a": {"command": "x"',
        f'"timeout": NaN, "big": {"9" * 5000}, "command": "x"',
    ],
)
def test_json_however_it_is_laid_out(fields):
    installed = after(INSTALL, server(fields))

    assert parsed(installed).entries[0].words == ["/bin/mcpsight", *OURS, "x"]
    assert after(plans.uninstall, installed) == server(fields)


@pytest.mark.parametrize(
    "text",
    [
        "mcp_servers.a.command = 'x'",
        "mcp_servers . 'a' . \"command\"='x'\r\nother = nan",
        'mcp_servers = { a = { command = "x" } }',
        'mcp_servers = { a.command = "x", b = 1 }',
        '[mcp_servers]\na = {\n  command = "x", # TOML 1.1\n}',
        '[ mcp_servers.a ] # ]\n\tcommand = """x"""\n\targs = [ # none\n]',
        "[mcp_servers.a]\nargs = []\ncommand = '''\nx'''",
        'q = """a""""\nr = \'\'\'\'\'\'\'\nt = 1979-05-27 07:32:00Z\n[[z]]\ny = [[{}]]\n[mcp_servers.a]\ncommand = "x"',
    ],
)
def test_toml_however_it_is_laid_out(text):
    installed = after(INSTALL, text, "toml")

    assert tomli.loads(installed)["mcp_servers"]["a"] == {"command": "/bin/mcpsight", "args": [*OURS, "x"]}
    assert after(plans.uninstall, installed, "toml") == text


words = st.text(st.characters(codec="utf-8", exclude_characters="\x7f"), max_size=8)
fillers = st.lists(st.sampled_from([" ", "\t", "\n", "\r\n", '/* ", ] */', "// [\n"]), max_size=2).map("".join)


@given(name=words, arguments=st.none() | st.lists(words, max_size=3), data=st.data())
def test_any_name_and_arguments_with_anything_between_the_tokens(name, arguments, data):
    fields = [['"command"', ":", '"x"', ","], ['"env"', ":", "{", "}", ","]]
    if arguments is not None:
        fields.append(['"args"', ":", "[", *(t for word in arguments for t in (json.dumps(word), ",")), "]", ","])
    inner = [token for field in data.draw(st.permutations(fields)) for token in field]
    tokens = ["{", '"servers"', ":", "{", json.dumps(name), ":", "{", *inner, "}", "}", "}"]
    text = "".join(token + data.draw(fillers) for token in tokens)

    installed = after(INSTALL, text)

    assert parsed(installed).entries[0].words[6:] == ["--", "x", *(arguments or [])]
    assert after(INSTALL, installed) == installed
    assert after(plans.uninstall, installed) == text


@pytest.mark.parametrize("arguments", [[], ["-y", "notes"]])
def test_a_file_that_the_client_laid_out_anew_comes_back_as_the_client_would_write_it(arguments):
    text = json.dumps({"servers": {"a": {"command": "x", "args": arguments}}}, indent=2)
    rewritten = json.dumps(json.loads(after(INSTALL, text)), indent=2)

    assert after(plans.uninstall, rewritten) == text


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        ('"x" ]', '"y", "-v" ]', '"command": "y", "args": [ "-v" ]'),
        ('"--",', '"--capture", "full", "--",', '"command": "x"'),
        ('"wrap", ', '"wrap" /* mine */, ', '"command": "x", "args": [  /* mine */ ]'),
        ('"args"', '"cwd": "/", "args"', '"command": "x", "cwd": "/", "args": []'),
    ],
)
def test_edits_inside_a_wrapped_entry_stay(old, new, result):
    edited = after(INSTALL, server('"command": "x"')).replace(old, new)

    assert after(plans.uninstall, edited) == server(result)


def test_comments_and_commas_are_told_apart_however_far_into_the_file():
    for tokens in range(480, 520):
        for padding in ("", " "):
            text = "{" + padding + '"a": [' + '"//",' * tokens + '"/*" ,/* c */], // d\n}'

            assert parsed(text).document.data == {"a": ["//"] * tokens + ["/*"]}


def test_an_edit_that_would_touch_anything_else_is_refused():
    config = parsed('{"theme": "dark", "servers": {"a": {"command": "x"}}}')
    change = INSTALL(config, config.entries[0])
    change.splices.append(Splice(Span(11, 15), "light"))

    with pytest.raises(ConfigError, match="cannot edit safely"):
        config.changed([change])


@pytest.mark.timeout(20)
@pytest.mark.parametrize("piece", ['"', '\\"', "/*", "/", ", ", "[", '{"a":', "[ "])
def test_a_megabyte_of_rubbish_is_refused_in_linear_time(piece):
    with pytest.raises(ConfigError):
        parsed("{" + (piece + " ") * 400_000)
