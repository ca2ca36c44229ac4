"""The commands. Each imports what it needs when it runs, so that `--help` and `wrap` start at once."""

import io
import sys

import click

from mcpsight.cli import (
    advise,
    ask,
    calls,
    check,
    compare,
    demo,
    export,
    importing,
    install,
    proxy,
    prune,
    record,
    replay,
    silence,
    watch,
)
from mcpsight.cli.options import Problem

_MODULES = (
    *(advise, ask, calls, check, compare, demo, export, importing),
    *(install, proxy, prune, record, replay, silence, watch),
)
_SECTIONS = {
    "Record": ["install", "wrap", "proxy", "import", "status", "uninstall"],
    "Look": ["report", "calls", "chains", "tail", "ui", "mcp"],
    "Be told": ["watch", "check", "silence", "export"],
    "Fix": ["advise", "replay", "compare"],
    "Other": ["prune", "demo", "demo-traffic", "serve"],
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, names in _SECTIONS.items():
            with formatter.section(title):
                commands = [self.commands[name] for name in names]
                formatter.write_dl([(f"{each.name:{width}}", each.get_short_help_str(120)) for each in commands])

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except ModuleNotFoundError as missing:
            raise Problem(
                f"`mcpsight {ctx.invoked_subcommand}` needs {missing.name}, which an install of the recorder alone "
                "leaves out. For everything, run this at the top of mcpsight's clone: pip install ."
            ) from None
        except MemoryError:
            raise Problem("there is too little memory. Free some, or read fewer days with --since.") from None
        except ImportError as error:  # A compiled library fails so when there is no room to load it.
            raise Problem(f"cannot load a library: {error}. Free some memory, or install mcpsight again.") from None


@click.group(
    cls=_Commands,
    commands=[command for module in _MODULES for command in module.COMMANDS],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(package_name="mcpsight")
def cli() -> None:
    """See which MCP tool call failed, looped or hung. Start with: mcpsight demo"""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Names come in any script, and some outputs take only one.
