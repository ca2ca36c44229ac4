"""Arguments that agents get wrong, and names for them that they guess."""

import re
from collections import defaultdict
from collections.abc import Iterator

from mcpsight.query.advice.aftermath import Failures, calls_of, commonest, example, what_followed, what_it_said
from mcpsight.query.advice.items import Advice, Kind, is_only_a_name, listed
from mcpsight.query.recordings import Recordings
from mcpsight.wording import counted, shortened

_MISSING, _UNKNOWN = "required, but missing", "not in the schema"
_MOST_RULES = 3
# By the start of the schema's rule that was broken: what agents do, and what to change.
_REMEDIES = {
    _MISSING: ("leave out", "Give it a default, or say in the tool's description that it is needed."),
    _UNKNOWN: ("send an unknown argument,", "Support it, or say in the description what to use for that."),
    "expected": ("send the wrong type for", "Accept that type too, or show an example in its description."),
    "must be one of": ("send unlisted choices for", "Accept other cases and spellings, and name them in the error."),
    "must": ("go past the limit of", "State the limit in its description, or clamp to it."),
    "": ("send an invalid", "Show a valid example in its description and in the error."),
}  # fmt: skip
_NESTED = "Make its structure flatter, with defaults, or show a whole example in the tool's description."


def blamed_arguments(failures: Failures) -> list[str]:
    """By the schema; or else those that the error names, or the one that the retry changed."""
    if failures.invalid_fields:
        return list(failures.invalid_fields)
    if failures.cause != "bad_request":
        return []
    words = set(re.findall(r"[\w-]+", failures.message or ""))
    named = [name for name in failures.fixes or failures.shape if name in words]
    return named or (failures.fixes if len(failures.fixes) == 1 else [])


def about_arguments(failures: list[Failures]) -> Iterator[Advice]:
    """`failures` are of one tool. Arguments that are always wrong together make one item."""
    blamed: defaultdict[str, list[int]] = defaultdict(list)
    for place, each in enumerate(failures):
        for name in blamed_arguments(each):
            blamed[name].append(place)
    together: defaultdict[tuple[int, ...], list[str]] = defaultdict(list)
    for name, places in blamed.items():
        if is_only_a_name(name):
            together[tuple(places)].append(name)
    for shared, names in together.items():
        yield _about(names, [failures[place] for place in shared])


def _about(names: list[str], failures: list[Failures]) -> Advice:
    rules = commonest(failures, lambda each: [(name, _general(each.invalid_fields.get(name, ""))) for name in names])
    broken = {name: rule for (name, rule), _ in reversed(rules)}
    guessed = [name for name in names if broken[name] == _UNKNOWN]
    real = [name for name in names if name not in guessed]
    kind: Kind = "guessed_argument" if guessed else "wrong_argument"
    if guessed and real and all(broken[name] == _MISSING for name in real):
        advice = f"Agents send {listed(guessed)} in place of {listed(real)}. Rename it, or accept both names."
    else:
        advice = _remedy(names, rules[0][0][1], calls_of(failures) == rules[0][1])
    evidence = [f"{counted(count, 'call')}: {_broken(*rule)}" for rule, count in rules[:_MOST_RULES] if rule[1]]
    evidence += what_it_said([each for each in failures if not each.invalid_fields]) + what_followed(failures)
    server, tool = failures[0].server, failures[0].tool_name
    return Advice(server, tool, kind, advice, calls_of(failures), evidence, example(failures), (real or guessed)[0])


def _general(rule: str) -> str:
    """`0.ranges: required` is the same mistake in any item of a list."""
    place, colon, rest = rule.partition(": ")
    if not colon or " " in place:
        return rule
    return "".join("[]" if step.isdigit() else f".{step}" for step in place.split(".")) + f": {rest}"


def _broken(name: str, rule: str) -> str:
    place, _, inner = rule.partition(": ") if rule.startswith(("[", ".")) else ("", "", rule)
    return f"`{name}{place}`: {shortened(inner, 90)}"


def _remedy(names: list[str], rule: str, is_only_rule: bool) -> str:
    if rule.startswith(("[", ".")):
        return f"Agents get the inside of {listed(names)} wrong. {_NESTED}"
    mistake, remedy = next(pair for start, pair in _REMEDIES.items() if rule.startswith(start))
    return f"Agents {'' if is_only_rule else 'mostly '}{mistake} {listed(names)}. {remedy}"


def ignored_arguments(recordings: Recordings) -> Iterator[Advice]:
    """The call worked, so the agent believes that its filter or option applied."""
    for server, tool, name, calls, sessions, chain in recordings.tuples("""
        SELECT server, tool_name, name, count(*), count(DISTINCT session_id), arg_max(chain_id, time)
        FROM (
            SELECT server, tool_name, session_id, chain_id, time, unnest(unknown_arguments) AS name
            FROM {calls} WHERE outcome = 'ok' AND tool_name IS NOT NULL
        ) GROUP BY ALL
    """):
        if is_only_a_name(name):
            advice = (
                f"Agents send `{name}`, which the schema does not have, and nothing tells them that it was ignored. "
                "Support and declare it, or refuse unknown arguments."
            )
            evidence = [f"{counted(calls, 'call')} with it succeeded, in {counted(sessions, 'session')}."]
            yield Advice(server, tool, "ignored_argument", advice, calls, evidence, chain, name)
