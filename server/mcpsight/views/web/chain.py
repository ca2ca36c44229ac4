"""The list of chains, and one chain with one of its calls in detail."""

import json
from collections.abc import Iterator
from typing import Any

import streamlit as st

from mcpsight.model.chains import Chain, Step, around
from mcpsight.model.documents import timestamp
from mcpsight.model.notes import notes_on
from mcpsight.query.chain_list import ChainSummary, chain_list
from mcpsight.query.chains import chain, find
from mcpsight.query.recordings import Recordings
from mcpsight.views.web import findings
from mcpsight.views.web.markup import Html, address, chain_link, put, section, table, tag, tone
from mcpsight.views.web.waterfall import Line, waterfall
from mcpsight.wording import CUT_TO_FIT, counted, duration, local_time, raised, size, whose_failure

_MOST_CHAINS = 200


def show_list(recordings: Recordings) -> None:
    failed = "failed" in st.query_params
    chains = chain_list(recordings, failed, _MOST_CHAINS)
    rows = [
        [
            chain_link(row.chain_id),
            local_time(row.started),
            row.server,
            *(f"{count:,}" for count in (row.steps, row.errors, row.findings)),
            duration(row.total_ms),
            _first_failure(row),
        ]
        for row in chains
    ]
    other = address("chains", failed=None if failed else 1)
    newest = f"the newest {_MOST_CHAINS}" if len(rows) == _MOST_CHAINS else None
    put(
        section(
            "Chains with a failure" if failed else "Chains",
            tag("p", tag("a", "Show all" if failed else "Show only those with a failure", href=other)),
            table(["Chain", "Started", "Server", ">Steps", ">Failed", ">Findings", ">Took", "First failure"], rows),
            note=newest if rows else "none match",
        )
    )


def _first_failure(row: ChainSummary) -> Html | None:
    where = f" step {row.first_failed_step}, {row.first_failed_tool or '(none)'}"
    return tag("span", tag("span.badge.bad", row.first_error_type), where) if row.errors else None


def show(recordings: Recordings) -> None:
    found = find(recordings, st.query_params.get("chain", ""))
    told = found if isinstance(found, Chain) else chain(recordings, found.chains[-1].chain_id)
    failed = next((step for step in told.steps if step.call.is_error), None)
    wanted = st.query_params.get("step")
    chosen = next((step for step in told.steps if str(step.call.step) == wanted), failed or told.steps[0])
    timeline = told.timeline
    shown = around(timeline, chosen.call)
    figures = (
        f"{counted(len(told.steps), 'step')}, {len(told.failures):,} failed, "
        f"{duration(told.total_ms)} from {local_time(timestamp(told.started))}. "
    )
    agent = told.agent_id and tag("a", "This agent's timeline", href=address("timeline", agent=told.agent_id))
    put(
        tag("h2", f"Chain {told.chain_id} on {told.server}"),
        tag("p", tag("span.quiet", figures), agent),
        *(tag("p", note) for note in notes_on(told)),
    )
    put(_detail(chosen), *map(findings.card, chosen.findings))
    put(
        section(
            "Steps",
            waterfall([_line(step, told, failed, chosen) for step in shown], told.started, told.total_ms),
            note=f"{len(shown)} of {len(timeline):,} calls" if len(shown) < len(timeline) else None,
        ),
        section("In the same session", *map(findings.card, told.findings)) if told.findings else None,
    )


def _line(step: Step, told: Chain, first_failure: Step | None, chosen: Step) -> Line:
    own = step.call.chain_id == told.chain_id
    remarks: list[Any] = [
        step is first_failure and "first failure",
        step.retry_of and f"retry of {step.retry_of}",
        not own and "another chain",
        *dict.fromkeys(finding.anomaly for finding in step.findings),
    ]
    return Line(step.call, step.call.step if own else None, ", ".join(filter(None, remarks)), step is chosen)


def _detail(step: Step) -> Html:
    call = step.call
    header = tag("header", tag("b", f"Step {call.step}: {call.name}"), tag("span.badge", call.ending))
    facts = (part for name, value in _facts(step) if value for part in (tag("dt", name), tag("dd", value)))
    return tag(f"div.card.call.{tone(call)}", header, tag("dl", *facts))


def _facts(step: Step) -> Iterator[tuple[str, object]]:
    call = step.call

    def as_code(value: object) -> Html | None:
        return tag("code", json.dumps(value, ensure_ascii=False)) if value else None

    shape = ", ".join(f"{name}: {form}" for name, form in (call.args_shape or {}).items())
    values_left_out = tag(
        "span", tag("code", shape), tag("span.quiet", " For values, record with --capture arguments.")
    )
    yield "Why", call.reason
    yield "Cause", call.is_error and whose_failure(call.cause, call.blame)
    yield "Exception", raised(step.logged_exception, call.raised_at)
    yield "Shortened", call.truncated and CUT_TO_FIT
    yield "Message", call.invalid_fields and call.error_message
    yield "JSON-RPC code", call.error_code
    yield "Arguments", as_code(call.arguments) or (values_left_out if shape else "none")
    yield "Result", as_code(call.result)
    for log in step.logs[:20]:
        yield f"Log, {log.level}", " ".join(filter(None, [log.message, log.error_type, log.error_message]))
    reply = "" if call.content_length is None else f", with a reply of {size(call.content_length)}"
    yield "Took", f"{duration(call.duration_ms)} from {local_time(timestamp(call.started))}{reply}"
    yield "Trace and span", call.trace_id and tag("span.id", f"{call.trace_id} {call.span_id}")
