"""Findings, grouped, the worst first."""

from collections.abc import Iterator

from mcpsight.query.database import Database, Row
from mcpsight.query.report import findings
from mcpsight.views.web.markup import Html, chain_link, put, tag
from mcpsight.wording import local_span

_MOST_GROUPS = 100


def show(database: Database) -> None:
    groups = findings(database)
    cards = [_group(group) for group in groups[:_MOST_GROUPS] if group["samples"]]
    more = (
        f"And {len(groups) - _MOST_GROUPS:,} more groups. Choose a server or tool." if groups[_MOST_GROUPS:] else None
    )
    put(*cards, tag("p.quiet", more if groups else "No loop, hang, drift, violation or crash matches."))


def _group(group: Row) -> Html:
    samples = group["samples"]
    guess = next(filter(None, (sample["diagnosis"] for sample in samples)), None)
    times = f"{group['count']:,} times, " if group["count"] > 1 else ""
    return card(
        group | samples[0] | {"diagnosis": guess},
        tag("span", " ".join(filter(None, [group["server"], group["tool_name"]]))),
        tag("span.quiet", times + local_span(group["first"], group["last"])),
        *dict.fromkeys(chain_link(sample["chain_id"], sample["step"]) for sample in samples),
    )


def card(finding: Row, *heading: Html | None) -> Html:
    severity = finding["severity"] if finding["severity"] in ("critical", "warning") else "info"
    header = tag("header", tag("span.badge", severity), tag("b", finding["anomaly"]), *heading)
    return tag(f"div.card.{severity}", header, *_body(finding))


def _body(finding: Row) -> Iterator[Html]:
    yield tag("p", finding["summary"])
    if finding["error_message"]:
        yield tag("p", tag("code", finding["error_message"]))
    for change in finding["changes"] or []:
        for when, text in (("was", change["old"]), ("is now", change["new"])):
            yield tag("p", tag("span.quiet", f"{change['name']} {change['field']} {when} "), tag("code", text))
    if guess := finding["diagnosis"]:
        yield tag("p", tag("span.quiet", f"A model's guess ({guess['model']}): "), tag("i", guess["summary"]))
