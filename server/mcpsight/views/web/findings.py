"""Findings, grouped, the worst first."""

from collections.abc import Iterator

from mcpsight.model.findings import Finding
from mcpsight.query.groups import FindingGroup, findings
from mcpsight.query.recordings import Recordings
from mcpsight.views.web.markup import Html, chain_link, put, tag
from mcpsight.wording import CUT_TO_FIT, local_span

_MOST_GROUPS = 100


def show(recordings: Recordings) -> None:
    groups = findings(recordings)
    cards = [_group(group) for group in groups[:_MOST_GROUPS]]
    more = (
        f"And {len(groups) - _MOST_GROUPS:,} more groups. Choose a server or tool." if groups[_MOST_GROUPS:] else None
    )
    put(*cards, tag("p.quiet", more if groups else "No loop, hang, drift, violation or crash matches."))


def _group(group: FindingGroup) -> Html:
    times = f"{group.count:,} times, " if group.count > 1 else ""
    return card(
        group.newest,
        tag("span", " ".join(filter(None, [group.server, group.tool_name]))),
        tag("span.quiet", times + local_span(group.first, group.last)),
        *dict.fromkeys(chain_link(sample.chain_id, sample.step) for sample in group.samples),
    )


def card(finding: Finding, *heading: Html | None) -> Html:
    tone = finding.severity if finding.severity in ("critical", "info") else "warning"
    header = tag("header", tag("span.badge", finding.severity), tag("b", finding.anomaly), *heading)
    return tag(f"div.card.{tone}", header, *_body(finding))


def _body(finding: Finding) -> Iterator[Html]:
    yield tag("p", finding.summary)
    if finding.error_message:
        yield tag("p", tag("code", finding.error_message))
    for change in finding.changes:
        for when, text in (("was", change.old), ("is now", change.new)):
            yield tag("p", tag("span.quiet", f"{change.name} {change.field} {when} "), tag("code", text))
    if finding.truncated:
        yield tag("p.quiet", CUT_TO_FIT)
    if guess := finding.diagnosis:
        yield tag("p", tag("span.quiet", f"A model's guess ({guess.model}): "), tag("i", guess.summary))
