"""Calls a change a regression only if it is large, and too unlikely to be chance."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

import msgspec

from mcpsight.events import ToolEntry
from mcpsight.query.compare.changes import ChangeFinder, What, Worsening, needs_histograms
from mcpsight.query.compare.clusters import design_effects
from mcpsight.query.compare.samples import (
    ErrorGroup,
    Figures,
    Sample,
    Tool,
    add_histograms,
    definitions_of,
    only_in,
    samples_of,
)
from mcpsight.query.compare.sides import Pair

Verdict = Literal["worse", "inconclusive", "no_regression", "too_few_calls"]

ENOUGH_CALLS = 20
NO_TWO_RELEASES = "No server has calls under two versions or two tool lists."
WHY_INCONCLUSIVE = "Sessions or hours differ this much among themselves, so the release may not be the cause."
TITLES: dict[What | Verdict, str] = {
    "error_rate": "More failures",
    "new_error": "New error",
    "empty_results": "More empty results",
    "latency": "Slower",
    "reply_size": "Larger replies",
    "worse": "Worse",
    "inconclusive": "Inconclusive",
    "no_regression": "No regression",
    "too_few_calls": "Too few calls",
}
# At its old rate, an error would have come this often. That it did not has a chance of one in twenty.
_EXPECTED_IF_NOT_GONE = 3

Samples = dict[Tool, Sample]


class Regression(msgspec.Struct):
    server: str
    tool_name: str | None
    """None for the server as a whole."""
    what: What
    summary: str
    chain_id: str | None
    span_id: str | None


class ToolComparison(msgspec.Struct):
    tool_name: str
    verdict: Verdict
    before: Figures
    after: Figures
    new_errors: list[ErrorGroup]
    gone_errors: list[ErrorGroup]
    unseen_errors: list[ErrorGroup]
    """Absent from the later calls, which are too few to say that the error is gone."""
    definition: list[str]
    """What changed: description, schema or other; or that the tool was added or removed."""


class ServerComparison(msgspec.Struct):
    server: str
    before: str
    after: str
    tools: list[ToolComparison]


class Comparison(msgspec.Struct):
    regressions: list[Regression] = []
    inconclusive: list[Regression] = []
    """Much worse, but see WHY_INCONCLUSIVE."""
    servers: list[ServerComparison] = []


def compare(pairs: list[Pair]) -> Comparison:
    samples = [(pair, *sampled(pair)) for pair in pairs]
    finder = ChangeFinder([(old[tool], new[tool]) for _, old, new in samples for tool in old.keys() & new.keys()])
    found = Comparison()
    for pair, old, new in samples:
        regressions, inconclusive = judged(pair, list(changes_in(finder, old, new)))
        found.regressions += regressions
        found.inconclusive += inconclusive
        verdicts: dict[tuple[str, str | None], Verdict] = {
            (each.server, each.tool_name): "inconclusive" for each in inconclusive
        }
        verdicts.update({(each.server, each.tool_name): "worse" for each in regressions})
        listed = definitions_of(pair.before), definitions_of(pair.after)
        tools_before, tools_after = _by_server(old), _by_server(new)
        for server in sorted(tools_before.keys() & tools_after.keys()):
            before, after = tools_before[server], tools_after[server]
            edits = _definition_changes(listed[0].get(server), listed[1].get(server))
            tools = [
                _compared(name, before.get(name), after.get(name), verdicts.get((server, name)), edits.get(name, []))
                for name in sorted({*before, *after, *edits})
            ]
            tools.sort(key=lambda tool: (tool.verdict != "worse", -tool.before.calls - tool.after.calls))
            found.servers.append(ServerComparison(server, *(pair.names.get(server) or pair.names[None]), tools))
    return found


def sampled(pair: Pair) -> tuple[Samples, Samples]:
    old, new = samples_of(pair.before), samples_of(pair.after)
    suspects = [tool for tool in old.keys() & new.keys() if needs_histograms(old[tool], new[tool])]
    add_histograms(pair.before, old, suspects)
    add_histograms(pair.after, new, suspects)
    return old, new


def changes_in(finder: ChangeFinder, old: Samples, new: Samples) -> Iterator[Worsening]:
    before, after = _by_server(old), _by_server(new)
    for server in sorted(before.keys() & after.keys()):
        for tool in sorted(before[server].keys() & after[server].keys()):
            yield from finder.of_tool(server, tool, before[server][tool], after[server][tool])
        yield from finder.of_server(server, before[server], after[server])


def judged(pair: Pair, changes: list[Worsening]) -> tuple[list[Regression], list[Regression]]:
    """The regressions, and the changes that would be ones if their calls were independent."""
    if not (changes := [change for change in changes if change.is_beyond_chance()]):
        return [], []
    measures = [change.measure for change in changes]
    before, after = design_effects(pair.before, measures, True), design_effects(pair.after, measures, False)
    effects = zip(changes, before, after, strict=True)
    # A quiet earlier side cannot show how trouble would have clustered there, so it gets the later side's effect too.
    holds = [change.is_beyond_chance((max(old, new), new)) for change, old, new in effects]
    regressions: list[Regression] = []
    inconclusive: list[Regression] = []
    told = set()
    for is_sure, change in sorted(zip(holds, changes, strict=True), key=lambda each: not each[0]):
        server, tool = change.measure[:2]
        # Two tests can find one slowdown, and a tool's failures are its server's too.
        if (key := (server, tool, change.what, change.measure.error)) not in told:
            told |= {key, (server, None, *key[2:])}
            chain_id, span_id = change.example or (None, None)
            found = Regression(server, tool, change.what, change.summary, chain_id, span_id)
            (regressions if is_sure else inconclusive).append(found)
    return regressions, inconclusive


def _by_server(samples: Samples) -> dict[str, dict[str, Sample]]:
    found: defaultdict[str, dict[str, Sample]] = defaultdict(dict)
    for (server, tool), sample in samples.items():
        found[server][tool] = sample
    return dict(found)


def _compared(
    name: str, before: Sample | None, after: Sample | None, verdict: Verdict | None, definition: list[str]
) -> ToolComparison:
    before, after = before or Sample(), after or Sample()
    is_enough = min(before.figures.calls, after.figures.calls) >= ENOUGH_CALLS
    absent = only_in(before, after)
    # A call that fails in another way may never have reached the old error.
    chances = after.figures.calls - sum(group.count for group in only_in(after, before))
    gone = [group for group in absent if group.count * chances >= _EXPECTED_IF_NOT_GONE * before.figures.calls]
    return ToolComparison(
        name,
        verdict or ("no_regression" if is_enough else "too_few_calls"),
        before.figures,
        after.figures,
        only_in(after, before),
        gone,
        [group for group in absent if group not in gone],
        definition,
    )


def _definition_changes(
    before: dict[str, ToolEntry] | None, after: dict[str, ToolEntry] | None
) -> dict[str, list[str]]:
    if before is None or after is None:
        return {}
    changes = {name: ["added"] for name in after.keys() - before} | {
        name: ["removed"] for name in before.keys() - after
    }
    for name in before.keys() & after.keys():
        old, new = before[name], after[name]
        parts = {
            "description": old.description_hash != new.description_hash,
            "schema": old.schema_hash != new.schema_hash,
        }
        if old.hash != new.hash:
            changes[name] = [part for part, differs in parts.items() if differs] or ["other"]
    return changes
