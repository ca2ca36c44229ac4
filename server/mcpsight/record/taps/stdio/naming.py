"""Names a server after its package, module or script, and never after any other argument."""

import os
import re

_GENERIC = {
    "server",
    "main",
    "__main__",
    "index",
    "app",
    "cli",
    "run",
    "start",
    "stdio",
    "mcp",
    "mcp_server",
    "mcp-server",
}
_BUILD_FOLDERS = {"", ".", "..", "src", "dist", "build", "lib", "bin", "out", "target", "release", "debug"}
_EXTENSION = r"(?i)\.(py|pyz|[cm]?[jt]s|jar|dll|exe|cmd|bat|sh|rb|php|go)$"

_NPX = "-y --yes -q --quiet --silent --no-install --prefer-offline --bun", "-p --package --registry"
_UV = (
    "run tool -q --quiet -m --module --frozen --locked --no-project --no-sync --isolated --offline --script "
    "--refresh --no-cache --native-tls --active --no-dev",
    "--from --with --with-editable --with-requirements --directory --project --python -p --env-file --extra "
    "--index --index-url --spec",
)
_PYTHON = "-u -m -B -I -E -O -OO -s -S -P -q -3", "-X -W"
_NODE = (
    "run --no-warnings --enable-source-maps --experimental-strip-types -A --allow-all --allow-net --allow-read "
    "--allow-env --allow-write",
    "-r --require --import --loader --env-file",
)
_DOCKER = (
    "run exec compose -i -t -T -it --interactive --rm --init --read-only",
    "-e --env --env-file -v --volume --mount --name --network -p --publish -w --workdir -u --user --pull --platform",
)
# For each launcher: the words to pass over, and the options that take a value.
_LAUNCHERS = {
    **dict.fromkeys(["npx", "bunx", "pnpx"], _NPX),
    **dict.fromkeys(["npm", "pnpm", "yarn"], ("exec dlx run " + _NPX[0], _NPX[1])),
    **dict.fromkeys(["uv", "uvx", "pipx", "poetry", "fastmcp", "mcp"], _UV),
    **dict.fromkeys(["python", "pythonw", "pypy", "py"], _PYTHON),
    **dict.fromkeys(["node", "tsx", "ts-node", "bun", "deno"], _NODE),
    **dict.fromkeys(["docker", "podman"], _DOCKER),
    **dict.fromkeys(["sh", "bash", "zsh", "ruby", "php"], ("", "")),
    **dict.fromkeys(["go", "dotnet"], ("run --project", "")),
    "java": ("-jar", "-cp -classpath"),
    "env": ("-i", "-u"),
    "cmd": ("/c /d /s /C", ""),
}


def server_name(command: list[str], folder: str = "") -> str:
    words = command[0].split()
    if words[1:] and not os.path.exists(os.path.join(folder, command[0])):  # A whole command line in one argument.
        return server_name([word.strip("\"'") or word for word in words] + command[1:], folder)
    program = re.sub(_EXTENSION, "", _parts(command[0])[-1]).rstrip("0123456789.").lower()
    if program not in _LAUNCHERS:
        return _name_of(command[0], folder)
    switches, options = (words.split() for words in _LAUNCHERS[program])
    index = 1
    while index < len(command):
        word = command[index]
        if word in options:
            folder = "".join(command[index + 1 : index + 2]) if word == "--directory" else folder
            index += 2
        elif word in switches or word == "--" or re.match(r"--[\w-]+=|-[DX]\w|\w+=", word):
            index += 1
        elif word.startswith("-"):
            # It may or may not take a value, so the next word may be anything, such as a token.
            break
        elif command[index - 1] == "-m":
            return _name_of(word.replace(".", "/")) if word.rpartition(".")[2] in _GENERIC else word
        else:
            return server_name(command[index:], folder)
    return program


def _parts(path: str) -> list[str]:
    return path.replace("\\", "/").rstrip("/").split("/")


def _name_of(target: str, start: str = "") -> str:
    # A URL may hold credentials in front, and a query behind.
    target = re.sub(r"[?#].*", "", re.sub(r"^[\w+]+://[^/]*", "", target))
    last = re.sub(_EXTENSION, "", re.split(r"(?<=.)[@:=<>~\[ ]", _parts(target)[-1])[0])
    if last not in _GENERIC and last.strip("."):
        return last
    is_file = re.search(_EXTENSION, target) or target.startswith(".") or target == "start"
    folders = _parts(os.path.abspath(os.path.join(start, target)) if is_file else target)[:-1]
    folder = next((part for part in reversed(folders) if part.lower() not in _BUILD_FOLDERS), "")
    return f"{folder.lstrip('@')}-{last.strip('._')}".strip("-") or "server"
