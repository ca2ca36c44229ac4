"""`replay`."""

import re
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from mcpsight.cli import reading
from mcpsight.cli.options import Problem, load_settings, require_mcp_2, setting_options
from mcpsight.privacy import printable
from mcpsight.query.selection import Selection
from mcpsight.setting_values import parse_duration
from mcpsight.settings import Settings
from mcpsight.wording import counted, duration

if TYPE_CHECKING:
    from mcpsight.model.calls import Call
    from mcpsight.replay.cases import Case
    from mcpsight.replay.sending import Replayed, ReplayTarget


class _EndsWithACommand(click.Command):
    """click drops the `--` that parts our arguments from the server's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["command"] = args[end + 1 :]
        return rest


@click.command(cls=_EndsWithACommand)
@click.argument("sources", nargs=-1, required=True, metavar="ID|FILE... [-- COMMAND...]")
@click.option("--url", metavar="URL", help="A Streamable HTTP server to send them to, in place of a command.")
@click.option("--header", "headers", multiple=True, metavar="'NAME: VALUE'", help="A header for that server.")
@click.option("--step", "steps", multiple=True, type=int, metavar="N", help="Only this step of the chain.")
@click.option("--arguments", "typed", multiple=True, metavar="[N=]JSON", help="Arguments to use for step N.")
@click.option("--save", type=Path, metavar="FILE", help="Write the calls as a case, to edit and to run in CI.")
@click.option("--keep-values", is_flag=True, help="With --save, write the arguments' values without asking.")
@click.option("--yes", is_flag=True, help="Do not ask before a tool that is not marked read-only.")
@click.option("--timeout", default="60s", metavar="TIME", help="How long to wait for each reply. Default: 60s.")
@click.option("--from", "paths", multiple=True, type=Path, metavar="PATH", help="A file or folder to read instead.")
@click.option("--json", "as_json", is_flag=True, help="Print each outcome as JSON.")
@setting_options()
def replay(sources: tuple[str, ...], save: Path | None, yes: bool, as_json: bool, **options: Any) -> None:
    """Send a recorded chain or call, or a saved case, to a server again.

    Each call is expected to succeed, unless its case says otherwise. Exit 1 if one ends otherwise than expected.
    """
    from mcpsight.replay.cases import ReplayError
    from mcpsight.replay.variables import with_variables

    settings = load_settings({"home": options["home"]})
    if save and sources[1:]:
        raise Problem("--save takes one chain or call. Save each to a file of its own.")
    target = _target(options, may_be_missing=save is not None)
    try:
        cases = [_case(source, settings, options) for source in sources]
        if save:
            _save(cases[0], save, options["keep_values"])
        if target:
            cases = [
                with_variables(case) if _is_file(source) else case for source, case in zip(sources, cases, strict=True)
            ]
            _send(cases, target, settings, yes, as_json)
    except ReplayError as problem:
        raise Problem(problem) from None


def _target(options: dict[str, Any], may_be_missing: bool) -> "ReplayTarget | None":
    command, url = options["command"], options["url"]
    if not (command or url) and may_be_missing:
        return None
    if bool(command) == bool(url):
        raise Problem("name one server to send them to: its command after --, or its address with --url.")
    if url and not url.startswith(("http://", "https://")):
        raise Problem("--url must begin with http:// or https://.")
    headers = [re.fullmatch(r"([\w-]+): *([ -~]*)", header.strip(), re.ASCII) for header in options["headers"]]
    if None in headers:
        raise Problem("--header must be a name, a colon and a value, such as 'Authorization: Bearer …'.")
    try:
        timeout = parse_duration(options["timeout"])
    except ValueError as expected:
        raise Problem(f"--timeout must be {expected}.") from None
    require_mcp_2("replay")
    from mcpsight.replay.sending import ReplayTarget

    return ReplayTarget(command, url, {header[1]: header[2] for header in headers if header}, timeout)


def _is_file(source: str) -> bool:
    return Path(source).is_file() or bool(re.search(r"[./\\]", source))


def _case(source: str, settings: Settings, options: dict[str, Any]) -> "Case":
    from mcpsight.replay.cases import load
    from mcpsight.replay.recorded import case_of

    if _is_file(source):
        if options["steps"] or options["typed"]:
            raise Problem("--step and --arguments are for a recorded chain. To change a case, edit its file.")
        return load(Path(source))
    calls = _recorded_calls(source, settings, options)
    return case_of(calls, dict(_typed(each, calls) for each in options["typed"]), settings, options["paths"])


def _recorded_calls(prefix: str, settings: Settings, options: dict[str, Any]) -> list["Call"]:
    from mcpsight.model.chains import Chain
    from mcpsight.query.chains import find

    with reading.opened_index(options["paths"], settings, options, Selection()) as recordings:
        chain = find(recordings, prefix)
    if not isinstance(chain, Chain):
        raise Problem(f"{prefix} is a task, which may use several servers. Name one of its chains.")
    calls = [step.call for step in chain.steps]
    if not chain.chain_id.lower().startswith(prefix.strip().lower()):
        return [call for call in calls if (call.span_id or "").startswith(prefix.strip().lower())]
    if unknown := set(options["steps"]) - {call.step for call in calls}:
        raise Problem(f"that chain has no step {min(unknown)}. See its steps with: mcpsight chains {prefix}")
    if options["steps"]:
        return [call for call in calls if call.step in options["steps"]]
    if allowed := [call for call in calls if call.outcome != "refused"]:
        return allowed
    raise Problem("the user refused every call of that chain. To send one all the same, name it with --step.")


def _typed(text: str, calls: list["Call"]) -> tuple[int | None, dict[str, Any]]:
    from mcpsight.replay.cases import sendable_json

    numbered = re.match(r"\s*(\d{1,9})\s*=", text)
    if not numbered and calls[1:]:
        raise Problem("say which step the arguments are for, as in: --arguments '3={\"id\": 7}'")
    step = int(numbered[1]) if numbered else calls[0].step
    if step not in {call.step for call in calls}:
        raise Problem(f"--arguments names step {step}, which is not among those to send.")
    try:
        arguments = sendable_json(text[numbered.end() :] if numbered else text)
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise Problem("--arguments must be a JSON object, in single quotes, as in: --arguments '3={\"id\": 7}'")
    return step, arguments


def _save(case: "Case", path: Path, keep_values: bool) -> None:
    from mcpsight.replay.variables import save

    can_ask = not keep_values and sys.stdin.isatty() and sys.stderr.isatty()
    variables = save(case, path, _ask_to_write if can_ask else lambda *_: keep_values)
    notes = [f"Saved {counted(len(case.calls), 'call')} to {path}."]
    if keep_values:
        notes.append("It holds their arguments, and any password that was not recognised. Read it first.")
    elif variables and not can_ask:
        notes.append("With no terminal to ask in, no value was written. To write them unasked, add --keep-values.")
    if variables:
        notes.append(f"To run it, set these, or type the values into the file: {', '.join(variables)}")
    click.echo(printable(" ".join(notes)), err=True)


def _ask_to_write(tool: str, argument: str, value: str) -> bool:
    from mcpsight.replay.cases import ReplayError

    click.echo(printable(f"{tool}: {argument} = {value}"), err=True)
    try:
        return click.confirm("Write this value to the file? If not, it becomes a variable", err=True)
    except click.Abort:
        raise ReplayError("there was no answer, so nothing was saved.") from None


def _send(cases: list["Case"], target: "ReplayTarget", settings: Settings, yes: bool, as_json: bool) -> None:
    from mcpsight.replay.sending import send

    done: list[Replayed] = []
    width = min(40, max(len(call.tool) for case in cases for call in case.calls))

    def show(replayed: "Replayed") -> None:
        done.append(replayed)
        if not as_json:
            _show(replayed, width)

    for case in cases:
        send(case, target, settings, partial(_permit, yes), show)
    unexpected = sum(not each.is_as_expected for each in done)
    if as_json:
        reading.print_json({"ok": not unexpected, "calls": [_document(each) for each in done]})
    else:
        click.echo(f"{len(done) - unexpected:,} of {counted(len(done), 'call')} ended as expected.")
    raise SystemExit(1 if unexpected else 0)


def _permit(yes: bool, tools: list[str]) -> None:
    from mcpsight.replay.cases import ReplayError

    if yes or not tools:
        return
    risk = printable(f"not marked read-only, and may change something: {', '.join(tool[:64] for tool in tools)}")
    if not sys.stdin.isatty():
        raise ReplayError(f"nothing was sent. These tools are {risk}. To send them, add --yes.")
    try:
        click.confirm(f"These tools are {risk}. Send them?", abort=True, err=True)
    except click.Abort:
        raise ReplayError("nothing was sent. To leave a step out, name the others with --step.") from None


def _show(replayed: "Replayed", width: int) -> None:
    from mcpsight.replay.recorded import ending_of

    sent, now, missing = replayed
    before = f"was {sent.was}, " if sent.was else ""
    verdict = "" if replayed.ended_as_expected else f"; expected {sent.expect}"
    verdict += f"; the result lacks {', '.join(missing)}" if missing else ""
    mark = "pass" if replayed.is_as_expected else "FAIL"
    click.echo(
        printable(f"{mark}  {sent.tool:{width}}  {before}now {ending_of(now)} in {duration(now.duration_ms)}{verdict}")
    )
    if now.reason:
        click.echo(printable(f"      {now.reason}"))


def _document(replayed: "Replayed") -> dict[str, object]:
    sent, now, missing = replayed
    told = {name: getattr(now, name) for name in ("outcome", "cause", "error_message", "duration_ms")} | {
        "missing": missing
    }
    return {"tool_name": sent.tool, "was": sent.was, "expected": sent.expect, "ok": replayed.is_as_expected} | told


COMMANDS = [replay]
