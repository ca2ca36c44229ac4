"""Arguments that agents get wrong, and names for them that they guess."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import starmap
from typing import NamedTuple

from mcpsight.query.advice.failed_calls import Failures, calls_of, commonest, example, what_followed, what_it_said
from mcpsight.query.advice.items import Advice, Kind, is_only_a_name, listed
from mcpsight.query.recordings import Recordings
from mcpsight.query.tables import TOOL, summed
from mcpsight.record.protocol.schema import ALL_ARGUMENTS
from mcpsight.wording import counted, shortened

_MISSING, _UNKNOWN = "required, but missing", "not in the schema"
_MOST_RULES = 3
# By the start of the schema's rule that was broken: what agents do, and what to change.
_REMEDIES = {
    _MISSING: ("leave out", "Give it a default, or say in the tool's description that it is needed."),
    _UNKNOWN: ("send an unknown argument,", "Support it, or say in the description what to use for that."),
    "expected": ("send the wrong type for", "Accept that type too, or show an example in its description."),
    "must be one of": ("send unlisted choices for", "Accept other cases and spellings."),
    "must": ("go past the limit of", "State the limit in its description, or clamp to it."),
    "": ("send an invalid", "Show a valid example in its description."),
}  # fmt: skip
_WITHIN = "Show a whole example in the description, and make the structure flatter, with defaults."


def blamed_arguments(failures: Failures, cures: Collection[str]) -> list[str]:
    """By the schema; or else those that the error names, or the one that the retry changed.

    `cures` are the arguments that any working retry after this error changed. No other argument held the bad value.
    """
    if not failures.invalid_fields and failures.cause != "bad_request":
        return []
    if guess := _guess_in(failures):
        return list(dict.fromkeys(name for name in [guess.real, *failures.invalid_fields] if name != guess.sent))
    if failures.invalid_fields:
        return list(failures.invalid_fields)
    words = set(re.findall(r"[\w-]+", failures.message or ""))
    # A plain word such as "query" may be in the sentence by chance, so it must be pointed at.
    pointed_at = [name for name in failures.shape if name in words and _is_pointed_at(name, failures.message or "")]
    if not cures:
        return pointed_at
    return list(cures) if len(cures) == 1 else [name for name in cures if name in words]


def _is_pointed_at(name: str, message: str) -> bool:
    word = re.escape(name)
    forms = (
        rf"(?:[:'\"`]|(?:nvalid|argument|parameter|field) ) ?{word}\b|\b{word}(?::| (?:must|is|cannot|should|param))"
    )
    return not (name.isalpha() and name.islower()) or re.search(forms, message) is not None


class _Guess(NamedTuple):
    sent: str
    real: str


def _guess_in(failures: Failures) -> _Guess | None:
    """One name that the tool does not know, in the place of one that it needs."""
    fields, retry = failures.invalid_fields, failures.retry_shape
    sent = set(failures.unknown_arguments)
    real = set()
    for name, rule in fields.items():
        if rule == _UNKNOWN:
            sent.add(name)
        elif rule == _MISSING:
            real.add(name)
    if retry is not None and failures.cause == "bad_request":
        sent = sent or failures.shape.keys() - retry.keys()
        real = real or retry.keys() - failures.shape.keys()
    return _Guess(*sent, *real) if len(sent) == len(real) == 1 and is_only_a_name(*sent) else None


def about_arguments(explained: list[tuple[Failures, list[str]]]) -> Iterator[Advice]:
    """One tool's failures, each with its `blamed_arguments`. Those that are always wrong together make one item."""
    failures = [each for each, _ in explained]
    blamed: defaultdict[str, list[int]] = defaultdict(list)
    for place, (_, names) in enumerate(explained):
        for name in names:
            blamed[name].append(place)
    together: defaultdict[tuple[int, ...], list[str]] = defaultdict(list)
    for name, places in blamed.items():
        is_declared = failures[places[0]].invalid_fields.get(name, _UNKNOWN) != _UNKNOWN
        if is_only_a_name(name) or (is_declared and name != ALL_ARGUMENTS):
            together[tuple(places)].append(name)
    for shared, names in together.items():
        yield _about(names, [failures[place] for place in shared])


def _about(names: list[str], failures: list[Failures]) -> Advice:
    calls = calls_of(failures)
    rules = commonest(failures, lambda each: [(name, _general(each.invalid_fields.get(name, ""))) for name in names])
    guesses = commonest(failures, lambda each: [guess] if (guess := _guess_in(each)) and guess.real in names else [])
    (name, rule), _ = rules[0]
    kind: Kind = "guessed_argument" if rule == _UNKNOWN else "wrong_argument"
    if 2 * sum(count for _, count in guesses) >= calls:
        kind, name = "guessed_argument", guesses[0][0].real
        sent = listed((guess.sent for guess, _ in guesses if guess.real == name), "or")
        advice = f"Agents send {sent} in place of `{name}`. Rename it, or accept both names."
    else:
        advice = _remedy([pair for pair, _ in rules])
    evidence = [f"{counted(count, 'call')}: {_broken(*pair)}" for pair, count in rules[:_MOST_RULES] if pair[1]]
    evidence += [f"{counted(count, 'call')}: `{sent}` for `{real}`" for (sent, real), count in guesses[:_MOST_RULES]]
    evidence += what_it_said([each for each in failures if not each.invalid_fields]) + what_followed(failures)
    return Advice(failures[0].server, failures[0].tool_name, kind, advice, calls, evidence, *example(failures), name)


def _general(rule: str) -> str:
    """`0.ranges: required` is the same mistake in any item of a list."""
    place, colon, rest = rule.partition(": ")
    if not colon or " " in place:
        return rule
    return "".join("[]" if step.isdigit() else f".{step}" for step in place.split(".")) + f": {rest}"


def _place_and_rule(name: str, rule: str) -> tuple[str, str]:
    place, _, inner = rule.partition(": ") if rule.startswith(("[", ".")) else ("", "", rule)
    return name + place, inner


def _broken(name: str, rule: str) -> str:
    place, inner = _place_and_rule(name, rule)
    return f"`{place}`: {shortened(inner, 80)}"


def _remedy(broken: list[tuple[str, str]]) -> str:
    """`broken` are arguments with their rules, the commonest first. It answers the commonest kind of mistake."""
    places: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for place, rule in starmap(_place_and_rule, broken):
        places[next(start for start in _REMEDIES if rule.startswith(start))][place] = None
    start = next(iter(places))
    mistake, remedy = _REMEDIES[start]
    if _place_and_rule(*broken[0])[0] != broken[0][0]:
        mistake, remedy = "leave out or misname" if start == _MISSING else mistake, _WITHIN
    return f"Agents {mistake} {listed(places[start])}. {remedy}"


def ignored_arguments(recordings: Recordings) -> Iterator[Advice]:
    """The call worked, so the agent believes that its filter or option applied."""
    sent = summed(f"""
        SELECT {TOOL}, session_id, name, count(*) AS calls, max(time) AS last,
            arg_max([chain_id, span_id], time) AS example
        FROM (SELECT *, unnest(unknown_arguments) AS name FROM {{calls}} WHERE outcome = 'ok') GROUP BY ALL
    """)
    for server, tool, name, calls, sessions, call in recordings.tuples(f"""
        SELECT server, tool_name, name, sum(calls), count(DISTINCT session_id), arg_max(example, last)
        FROM {sent} WHERE tool_name IS NOT NULL GROUP BY ALL
    """):
        if is_only_a_name(name):
            advice = (
                f"Agents send `{name}`, which the schema does not have, and nothing tells them that it was ignored. "
                "Support and declare it, or refuse unknown arguments."
            )
            evidence = [f"{counted(calls, 'call')} with it succeeded, in {counted(sessions, 'session')}."]
            yield Advice(server, tool, "ignored_argument", advice, calls, evidence, call[0], call[1], name)
