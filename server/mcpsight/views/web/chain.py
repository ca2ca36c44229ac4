"""The list of chains, and one chain with one of its calls in detail."""

import json
from collections.abc import Iterator
from typing import Any

import streamlit as st

from mcpsight.query.chains import chain, chain_list
from mcpsight.query.database import Database, Row
from mcpsight.query.story import around, why_it_failed
from mcpsight.views.web import findings
from mcpsight.views.web.markup import Html, address, chain_link, put, section, table, tag, tone
from mcpsight.views.web.waterfall import waterfall
from mcpsight.wording import counted, duration, local_time, size

_MOST_CHAINS = 200


def show_list(database: Database) -> None:
    failed = "failed" in st.query_params
    chains = chain_list(database, failed, _MOST_CHAINS)
    rows = [
        [
            chain_link(row["chain_id"]),
            local_time(row["started"]),
            row["server"],
            *(f"{row[count]:,}" for count in ("steps", "errors", "findings")),
            duration(row["total_ms"]),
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


def _first_failure(row: Row) -> Html | None:
    where = f" step {row['first_failed_step']}, {row['first_failed_tool'] or '(none)'}"
    return tag("span", tag("span.badge.bad", row["first_error_type"]), where) if row["errors"] else None


def show(database: Database) -> None:
    told = chain(database, st.query_params.get("chain", ""))
    summary, steps = told["summary"], told["steps"]
    wanted = st.query_params.get("step") or str(summary["first_failed_step"])
    chosen = next((step for step in steps if str(step["step"]) == wanted), steps[0])
    calls, total = around(told, chosen)
    figures = (
        f"{counted(summary['steps'], 'step')}, {len(summary['failed_steps']):,} failed, "
        f"{duration(summary['total_ms'])} from {local_time(summary['started'])}. "
    )
    agent = told["agent_id"] and tag("a", "This agent's timeline", href=address("timeline", agent=told["agent_id"]))
    put(
        tag("h2", f"Chain {told['chain_id']} on {told['server']}"),
        tag("p", tag("span.quiet", figures), agent),
        *(tag("p", note) for note in summary["notes"]),
    )
    put(_detail(chosen), *(findings.card(finding) for finding in chosen["findings"]))
    put(
        section(
            "Steps",
            waterfall([_row(call, told, chosen) for call in calls], summary["total_ms"]),
            note=f"{len(calls)} of {total:,} calls" if len(calls) < total else None,
        ),
        section("In the same session", *map(findings.card, told["findings"])) if told["findings"] else None,
    )


def _row(call: Row, told: Row, chosen: Row) -> Row:
    own = call["chain_id"] == told["chain_id"]
    remarks: list[Any] = [
        own and call["is_error"] and call["step"] == told["summary"]["first_failed_step"] and "first failure",
        call["retry_of"] and f"retry of {call['retry_of']}",
        not own and "another chain",
        *dict.fromkeys(finding["anomaly"] for finding in call["findings"]),
    ]
    return call | {
        "label": call["step"] if own else None,
        "result": call["error_type"] or call["outcome"],
        "remark": ", ".join(filter(None, remarks)),
        "chosen": call is chosen,
    }


def _detail(call: Row) -> Html:
    title = tag("b", f"Step {call['step']}: {call['tool_name'] or '(none)'}")
    header = tag("header", title, tag("span.badge", call["error_type"] or call["outcome"]))
    facts = (part for name, value in _facts(call) if value for part in (tag("dt", name), tag("dd", value)))
    return tag(f"div.card.call.{tone(call['outcome'], call['is_error'])}", header, tag("dl", *facts))


def _facts(call: Row) -> Iterator[tuple[str, object]]:
    def as_code(value: object) -> Html | None:
        return tag("code", json.dumps(value, ensure_ascii=False)) if value else None

    shape = ", ".join(f"{name}: {form}" for name, form in (call["args_shape"] or {}).items())
    values_left_out = tag(
        "span", tag("code", shape), tag("span.quiet", " For values, record with --capture arguments.")
    )
    yield "Why", why_it_failed(call)
    yield "Message", call["invalid_fields"] and call["error_message"]
    yield "JSON-RPC code", call["error_code"]
    yield "Arguments", as_code(call["arguments"]) or (values_left_out if shape else "none")
    yield "Result", as_code(call["result"])
    for log in call["logs"][:20]:
        yield f"Log, {log['level']}", " ".join(filter(None, [log["message"], log["error_type"], log["error_message"]]))
    reply = "" if call["content_length"] is None else f", with a reply of {size(call['content_length'])}"
    yield "Took", f"{duration(call['duration_ms'])} from {local_time(call['started'])}{reply}"
    yield "Trace and span", call["trace_id"] and tag("span.id", f"{call['trace_id']} {call['span_id']}")
