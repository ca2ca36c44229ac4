"""Tools' names that agents guess, and tools that they mistake for each other."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher

from mcpsight.events import OTHER_TOOL
from mcpsight.query.advice.failed_calls import Failures, calls_of, commonest, commonest_value, example, what_it_said
from mcpsight.query.advice.items import Advice, is_only_a_name, listed
from mcpsight.wording import counted

_MOST_GUESSES = 3
_A_SLIP = 0.9
_SYNONYMS = {
    word: words[0]
    for words in map(
        str.split,
        (
            "get fetch read show view retrieve describe lookup find search query list",
            "create add insert make new",
            "update edit modify change patch set",
            "delete remove drop",
            "run execute exec",
        ),
    )
    for word in words
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\WA-Z_]+")


def guessed_tools(failures: list[Failures], real: Collection[str]) -> Iterator[Advice]:
    """`failures` are one server's calls to tools that it does not have. Each counts for the tool that was meant."""
    known = {word for name in real for word in _words(name)}
    by_guess: defaultdict[str, list[Failures]] = defaultdict(list)
    for each in failures:
        by_guess[each.tool_name].append(each)
    by_meant: defaultdict[str, list[Failures]] = defaultdict(list)
    safe = set()
    for guess, some in by_guess.items():
        # A made-up name may hold data. It is shown only if it uses the server's words, or several sessions tried it.
        is_familiar = len(set(_words(guess)[1:]) - known) <= 1 or any(each.in_several_sessions for each in some)
        if guess in real or (is_only_a_name(guess) and is_familiar):
            safe.add(guess)
        by_meant[_meant(guess, some) or (guess if guess in safe else OTHER_TOOL)] += some
    for meant, some in by_meant.items():
        guesses = [(name, count) for name, count in commonest(some, lambda each: [each.tool_name]) if name in safe]
        names = listed((name for name, _ in guesses), "or") or "made-up names"
        advice = (
            f"Agents call {names}, which the server does not have. Add it, or list the real tools in the error."
            if meant in (OTHER_TOOL, *by_guess)
            else f"Agents call {names} and seem to want `{meant}`. Add an alias, or suggest it in the error."
        )
        evidence = [f"{counted(count, 'call')} to `{name}`." for name, count in guesses[:_MOST_GUESSES]]
        if withheld := calls_of(each for each in some if each.tool_name not in safe):
            evidence.append(f"{counted(withheld, 'call')} to names that are not shown, since they may hold data.")
        if found := calls_of(each for each in some if each.next_tool == meant):
            evidence.append(f"After {found:,} of them, the next call was to `{meant}`, and it worked.")
        yield Advice(some[0].server, meant, "guessed_tool", advice, calls_of(some), evidence, *example(some))


def _meant(guess: str, failures: list[Failures]) -> str | None:
    """The tool whose name differs by a slip, or means the same. An alias to any other would do the wrong thing."""
    nearest = [name for name, _ in commonest_value(failures, lambda each: each.nearest_tool)]
    called_next = [name for name, _ in commonest_value(failures, lambda each: each.next_tool)]
    slips = (name for name in nearest if _is_a_slip(guess.lower(), name.lower()))
    return next(slips, None) or next((name for name in (*called_next, *nearest) if _means(guess, name)), None)


def _is_a_slip(guess: str, name: str) -> bool:
    """`unlock_user` is no slip for `lock_user`."""
    return guess[:1] == name[:1] and SequenceMatcher(None, guess, name).ratio() >= _A_SLIP


def _means(guess: str, name: str) -> bool:
    """One name has all the words of the other, and no further action."""
    one, other = ({_SYNONYMS.get(word, word) for word in _words(each)} for each in (guess, name))
    return (one <= other or other <= one) and not (one ^ other) & (set(_SYNONYMS.values()) - {"get"})


def _words(name: str) -> list[str]:
    return [word.lower().removesuffix("s") for word in _WORD.findall(name)]


def is_for_another_tool(failures: Failures) -> bool:
    """The agent gave what this tool refused to another one, which took it."""
    if not (failures.next_tool and failures.shape) or failures.worked_unchanged:
        return False
    if failures.error_type == "invalid_arguments" and failures.next_has_same_names:
        return not failures.recovered or failures.next_has_same_values
    return failures.next_has_same_values and (failures.blame == "caller" or failures.cause == "unknown")


def mistaken_tools(failures: list[Failures]) -> Iterator[Advice]:
    """`failures` are of one tool, and each `is_for_another_tool`."""
    for other, calls in commonest(failures, lambda each: [each.next_tool]):
        some = [each for each in failures if each.next_tool == other]
        tool = some[0].tool_name
        advice = (
            f"Agents call `{tool}` when they need `{other}`. "
            "Say in both descriptions, and in this error, when to use which; or merge the two."
        )
        evidence = [f"{counted(calls, 'call')} failed, and the same arguments then worked with `{other}`."]
        yield Advice(
            some[0].server, tool, "mistaken_tool", advice, calls, evidence + what_it_said(some), *example(some)
        )
