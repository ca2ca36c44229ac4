"""The `mcpsight` command."""

import os
import sys


def main() -> None:
    # A client's PYTHONPATH is meant for its server, and may hold a module that has the name of one of ours.
    theirs = {os.path.abspath(folder) for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder}
    sys.path.sort(key=theirs.__contains__)
    arguments = sys.argv[1:]
    # The usual forms of `wrap` skip the command-line library: a client is waiting for the server.
    if arguments[:1] == ["wrap"] and "--" in arguments[:-1]:
        end = arguments.index("--")
        options = dict(zip(arguments[1:end:2], arguments[2:end:2], strict=False))
        if end % 2 and options.keys() <= {"--name", "--home"}:
            from mcpsight.record.taps.stdio.wrap import wrap

            wrap(arguments[end + 1 :], options.get("--name"), {"home": options.get("--home")})

    from mcpsight.cli.main import cli

    cli(prog_name="mcpsight")


if __name__ == "__main__":
    main()
