"""Every panel's figures on a real Loki, against values worked out here from the same events."""

import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from typing import NamedTuple

import pytest

from dashboards.incident import ODD_USER
from stack.grafana_files import DASHBOARDS, interpolate, targets
from stack.local import http, key
from stack.traffic import AGENT, CHAIN, DAY, ODD_SERVER, ended

# Tables of lines are read in the browser, by test_drawn.py.
TARGETS = {name: target for name, target in targets("loki").items() if "maxLines" not in target}
BUCKETS = (10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 300000)
WINDOW, HISTORY_ENDS = 300, 1800
pytestmark = pytest.mark.slow


class View(NamedTuple):
    seconds: int
    step: int
    variables: dict

    def allows(self, name, value):
        return name not in self.variables or value in self.variables[name]


VIEWS = {
    "everything": View(26 * DAY, DAY // 2, {"id": AGENT}),
    "filtered": View(3600, 300, {"server": ["shop", ODD_SERVER, "docs"], "tool": ["query_db"], "id": CHAIN}),
}
BY_CALLER = [
    View(3600, 300, variables)
    for variables in ({"user": ODD_USER}, {"by": "tenant", "tag": "prod"}, {"by": "tag", "tenant": "(not known)"})
]


# What a panel selects.


def of_server(event, view):
    return view.allows("server", event["server"])


def of_tool(event, view):
    return of_server(event, view) and view.allows("tool", event.get("tool_name"))


def calls(event, view):
    return ended(event) and of_tool(event, view)


def findings(event, view):
    return event["event"] == "anomaly" and (of_tool if "tool_name" in event else of_server)(event, view)


def with_the_id(event, view):
    return view.variables["id"] in [event.get(f"{name}_id") for name in ("chain", "trace", "agent", "session")]


def of_caller(select):
    def passes(event, view):
        return all(view.variables.get(kind) in (None, caller(event, kind)) for kind in ("user", "tenant", "tag"))

    return lambda event, view: select(event, view) and passes(event, view)


def caller(event, kind):
    return (event.get("tags", {}).get("env") if kind == "tag" else event.get(kind)) or "(not known)"


def where(select, **allowed):
    """Each label must have one of the values."""
    return lambda event, view: select(event, view) and all(label(event, name) in allowed[name] for name in allowed)


def failed_requests(event, view):
    is_probe = event.get("method") == "server/discover" or event.get("error_code") == -32601
    return requests(event, view) and event["is_error"] and not is_probe


def any_failure(event, view):
    return failures(event, view) or (failed_requests(event, view) and "tool" not in view.variables)


def one_tools(select):
    return lambda event, view: "tool" in view.variables and select(event, view)


failures = where(calls, is_error=[True])
servers_failures, callers_mistakes = where(failures, blame=["server"]), where(failures, blame=["caller"])
timed = where(calls, waited=[""])
serious = where(findings, severity=["warning", "critical"])
requests = where(of_server, event=["rpc"], sender=["client"], source=[""])
reads = where(requests, method=["resources/read", "prompts/get"])
turned_away = where(requests, error_type=["auth_rejected"])
gaps = where(of_server, event=["gap"])
heartbeats = where(of_server, event=["heartbeat"])


# What it works out from a group of events.


def percentile(p, field="duration_ms"):
    def measure(group):
        values = [event[field] for event in group]
        return statistics.quantiles(values, n=100, method="inclusive")[p - 1] if values[1:] else values[0]

    return measure


def blamed(group, blame="server"):
    return sum(event["is_error"] and label(event, "blame") == blame for event in group)


def error_rate(group):
    return blamed(group) / len(group)


def judged_error_rate(group):
    return (len(group) >= 10 and error_rate(group)) or None


def time_of(choose):
    return lambda group: pytest.approx(choose(event["at"] for event in group) * 1000, abs=1.5)


def label(event, name, view=None):
    is_mistake = event.get("error_type") in ("invalid_arguments", "unknown_tool")
    match name:
        case "le":
            return str(next((bound for bound in BUCKETS if event["duration_ms"] <= bound), "+Inf"))
        case "rules":
            return f"{event['tool_name']}:" + "".join(f" {a} ({b})" for a, b in sorted(event["invalid_fields"].items()))
        case "what":
            return f"{event['server']}: {event['reason']}"
        case "who" if event["event"] == "call":
            return caller(event, view.variables.get("by", "user"))
        case "place":
            lead = f"by {event['tool_name']}, " if event["event"] == "anomaly" else ""
            return lead + f"in {event.get('slow_in')}, " * ("slow_in" in event) + f"at {event['slow_at']}"
        case "error_code":
            return str(event.get(name, ""))
    fallbacks = {
        "host": "local",
        "who": event["server"],
        "blame": "caller" if is_mistake else "server",
        "cause": "bad_request" if is_mistake else "unknown",
        "error_group": event.get("error_type", ""),
        "tool_name": event.get("method", "") if event["event"] == "rpc" else "",
    }
    return event.get(name, fallbacks.get(name, ""))


class Period(NamedTuple):
    """The events that one value of a query covers."""

    events: list
    times: list
    view: View
    start: float
    end: float

    def last(self, seconds, before=0):
        return self._replace(start=self.end - before - seconds, end=self.end - before)

    def numbers(self, select, by="", measure=len):
        groups = defaultdict(list)
        for event in self.events[bisect_right(self.times, self.start) : bisect_right(self.times, self.end)]:
            if select(event, self.view):
                groups[key(**{name: label(event, name, self.view) for name in by.split()})].append(event)
        return {labels: value for labels, group in groups.items() if (value := measure(group)) is not None}


def numbers(select, by="", measure=len, otherwise=None):
    return lambda period: period.numbers(select, by, measure) or ({} if otherwise is None else {key(): otherwise})


def lately(truth, seconds=WINDOW):
    return lambda period: truth(period.last(seconds))


def by_step(truth):
    """A step is stamped with its start."""
    return lambda period: truth(period._replace(start=period.end, end=period.end + period.view.step))


def usually(truth):
    return lambda period: truth(period.last(DAY, before=HISTORY_ENDS))


def constant(value):
    return lambda _: {key(): value}


def largest(values):
    return dict(Counter(values).most_common(1))


def failing_now(period):
    worst = largest(period.numbers(calls, BY_TOOL, blamed))
    rates = period.numbers(calls, BY_TOOL, error_rate)
    return {key(tool_name=dict(labels)["tool_name"]): rates[labels] for labels in worst}


def slowest_now(period):
    slowest = largest(period.numbers(timed, BY_TOOL, percentile(95)))
    return {key(tool_name=dict(labels)["tool_name"]): value for labels, value in slowest.items()}


def by_blame(select):
    measures = {
        "server": error_rate,
        "caller": lambda group: blamed(group, "caller") / len(group),
        "judged": judged_error_rate,
    }
    return lambda period: {
        key(blame=blame): share
        for blame, measure in measures.items()
        for share in period.numbers(select, "", measure).values()
    }


def leading_cause(select):
    return lately(lambda period: largest(period.numbers(where(select, blame=["server"]), "cause")))


def new_groups(period):
    """Unless the tool's groups had the other length in the day before."""

    def form(labels):
        return labels["server"], labels["tool_name"], len(labels.get("error_group", "")) == 12

    earlier = period._replace(start=period.start - DAY, end=period.start).numbers(any_failure, GROUP)
    other_forms = {(server, tool, not is_long) for server, tool, is_long in map(form, map(dict, earlier))}
    new = period.numbers(any_failure, GROUP).keys() - earlier.keys()
    return {labels: 1 for labels in new if form(dict(labels)) not in other_forms}


def distinct(field):
    return lambda group: len({event[field] for event in group if field in event}) or None


def slow_places(period):
    places = period.numbers(lambda event, view: calls(event, view) and "slow_at" in event, "place")
    return places or {key(place="slow calls with a known line"): 0}


def longest_block(period):
    blocks = period.numbers(where(of_server, anomaly=["blocked_loop"]), "place", added_up("duration_ms"))
    return largest(blocks) or {key(place="blocks of a second or more"): 0}


def added_up(field):
    return lambda group: sum(event[field] for event in group)


def affected(period):
    return {key(): len(period.numbers(of_caller(servers_failures), "who").keys() - {key(who="(not known)")})}


def heatmap(period):
    return {key(le=str(bound)): 0 for bound in (*BUCKETS, "+Inf")} | period.numbers(calls, "le")


def in_flight(period):
    return period.numbers(calls, "server", lambda group: sum(e["duration_ms"] for e in group) / 1000 / period.view.step)


def states(period):
    codes = {"alive": 0, "stopped": 1, "silent": 2, "failing": 3}
    return period.numbers(heartbeats, "host who instance", lambda group: codes[group[0]["server"]])


def against_limit(panel, latest, rolling, usual, limit):
    truths = lately(rolling), lately(latest), usually(usual), *[constant(limit)] * 3
    return {f"{panel}/{letter}": truth for letter, truth in zip("ABCDEF", truths, strict=True)}


def error_rates(panel, select, usual):
    latest, rolling = numbers(select, "", error_rate, -1), by_blame(select)
    return against_limit(panel, latest, rolling, numbers(usual, "", error_rate), 0.1)


def mistakes_now(select):
    return lately(numbers(select, "", lambda group: blamed(group, "caller") / len(group), -1))


def findings_of(*kinds, measure=len):
    return numbers(where(serious, anomaly=kinds), "", measure, 0)


BY_TOOL = "server tool_name"
GROUP = f"{BY_TOOL} error_group cause blame"
P95 = percentile(95)
SHARED = {
    "Failures by cause/A": by_step(numbers(failures, "cause")),
    "Error groups/A": numbers(any_failure, GROUP),
    "Error groups/C": numbers(any_failure, GROUP, time_of(min)),
    "Error groups/D": numbers(any_failure, GROUP, time_of(max)),
    "Error groups/E": new_groups,
    "Error groups/F": numbers(any_failure, GROUP, distinct("user")),
    "Error groups/G": numbers(any_failure, GROUP, distinct("tenant")),
}
TRUTH = {
    **{f"{board}/{name}": truth for board in ("overview", "tool") for name, truth in SHARED.items()},
    "overview/Failing now/A": lately(failing_now),
    "overview/Slowest now/A": lately(slowest_now),
    "overview/Findings/A": numbers(serious, otherwise=0),
    "overview/Calls by server/A": by_step(numbers(calls, "server")),
    "overview/p95 by server/A": by_step(numbers(calls, "server", P95)),
    "overview/Tools/A": numbers(calls, BY_TOOL),
    "overview/Tools/B": numbers(where(failures, blame=["server"]), BY_TOOL),
    "overview/Tools/C": numbers(where(failures, blame=["caller"]), BY_TOOL),
    "overview/Tools/D": numbers(calls, BY_TOOL, P95),
    "overview/Clients/A": numbers(where(of_server, phase=["identity"]), "client protocol"),
    "overview/Calls in flight/A": by_step(in_flight),
    "overview/Sessions started/A": by_step(numbers(where(of_server, phase=["start"]), "server")),
    **error_rates("tool/Error rate by blame", calls, one_tools(calls)),
    **against_limit(
        "tool/p95 over time",
        numbers(timed, "", P95, -1),
        numbers(timed, "", P95),
        numbers(one_tools(timed), "", P95),
        5000,
    ),
    "tool/Caller's mistakes/A": mistakes_now(calls),
    "tool/Where slow calls wait/A": slow_places,
    "tool/Event loop blocked/A": longest_block,
    "users/Who called/A": numbers(of_caller(calls), "who", otherwise=0),
    "users/Who called/B": numbers(of_caller(servers_failures), "who", otherwise=0),
    "users/Who called/C": numbers(of_caller(callers_mistakes), "who", otherwise=0),
    "users/Who called/D": numbers(of_caller(calls), "who", P95),
    "users/Reply size/A": numbers(of_caller(calls), "who", added_up("content_length")),
    "users/Affected/A": affected,
    "requests/Caller's mistakes/A": mistakes_now(reads),
    "findings/Blocked loops/A": findings_of("blocked_loop"),
    "tool/Calls/A": numbers(calls),
    "tool/Leading cause/A": leading_cause(failures),
    "tool/Outcomes/A": numbers(calls, "direction outcome error_code"),
    "tool/Broken arguments/A": numbers(lambda event, view: calls(event, view) and "invalid_fields" in event, "rules"),
    "tool/Latency heatmap/A": by_step(heatmap),
    "tool/Reply size/A": by_step(numbers(calls, "", percentile(50, "content_length"))),
    "tool/Reply size/B": by_step(numbers(calls, "", percentile(95, "content_length"))),
    **error_rates("requests/Error rate by blame", reads, reads),
    "requests/Leading cause/A": leading_cause(failed_requests),
    "requests/Reads/A": numbers(reads),
    "requests/Turned away now/A": lately(numbers(turned_away)),
    "requests/Turned away/A": numbers(turned_away),
    "requests/Failures by cause/A": by_step(numbers(failed_requests, "cause")),
    "requests/Requests by method/A": by_step(numbers(requests, "method")),
    "chain/Calls/A": numbers(where(with_the_id, direction=["response", "error"])),
    "chain/Failures/A": numbers(where(with_the_id, direction=["error"])),
    "chain/Findings/A": numbers(where(with_the_id, event=["anomaly"])),
    "findings/Calls/A": numbers(calls),
    "findings/Loops/A": findings_of("loop"),
    "findings/Hangs/A": findings_of(
        "hung_call", "hung_call_resolved", measure=lambda group: len({e["span_id"] for e in group})
    ),
    "findings/Drift/A": findings_of("drift"),
    "findings/Violations/A": findings_of("violation"),
    "findings/Crashes/A": findings_of("crash"),
    "findings/Large replies/A": findings_of("large_reply"),
    "findings/Findings over time/A": by_step(numbers(findings, "severity")),
    "findings/Findings by tool/A": numbers(findings, f"{BY_TOOL} anomaly severity"),
    "pipeline/Events in the last 5 minutes/A": lately(numbers(lambda *_: True)),
    "pipeline/Dropped/A": numbers(gaps, "", added_up("dropped")),
    "overview/Dropped/A": numbers(gaps, "", added_up("dropped")),
    "pipeline/Gaps/A": numbers(gaps, "what", added_up("dropped")),
    "pipeline/Unreadable lines/A": numbers(lambda event, _: event["event"] == ""),
    "pipeline/Lines by host/A": by_step(numbers(lambda *_: True, "host")),
    "pipeline/Heartbeats/A": numbers(heartbeats, "host who instance", time_of(max)),
    "pipeline/Heartbeats/B": states,
}
READ_IN_THE_BROWSER = {"overview/Error groups/B", "tool/Error groups/B"}


@pytest.fixture(scope="module")
def events(incident):
    """The torn line is shipped too, at the time of the line before it."""
    known = incident.traffic.events
    before = [event for event in known if event["server"] == "shop" and event.get("tool_name") == "query_db"][79]
    return sorted([*known, {"event": "", "server": "", "at": before["at"]}], key=lambda event: event["at"])


def test_every_query_has_a_truth():
    assert TRUTH.keys() | READ_IN_THE_BROWSER == TARGETS.keys()


@pytest.mark.parametrize("name", TRUTH)
def test_a_panel_shows_the_truth(incident, events, name):
    target, times, anything = TARGETS[name], [event["at"] for event in events], False
    for view in [*VIEWS.values(), *(BY_CALLER if name.startswith("users/") else ())]:
        if target["queryType"] == "instant":
            end = incident.traffic.now
            shown = incident.logql(interpolate(target["expr"], view.seconds, **view.variables), end)
            expected = TRUTH[name](Period(events, times, view, end - view.seconds, end))
        else:
            end = (incident.traffic.now // view.step + 1) * view.step
            query, start = interpolate(target["expr"], view.step, **view.variables), end - view.seconds
            result = incident.logql_range(query, start, end, step=f"{view.step * 1000}ms")
            shown = {(at, key(**each["metric"])): float(value) for each in result for at, value in each["values"]}
            expected = {
                (at, labels): value
                for at in range(start, end + 1, view.step)
                for labels, value in TRUTH[name](Period(events, times, view, at - view.step, at)).items()
            }
        assert shown == {
            labels: pytest.approx(n) if isinstance(n, float | int) else n for labels, n in expected.items()
        }
        anything |= any(value != 0 for value in expected.values())
    assert anything, "the traffic does not exercise this panel"


@pytest.mark.parametrize("typed", [".*", '` or chain_id!=`" \\'])
def test_what_is_no_id_selects_nothing(incident, typed):
    query = interpolate(targets("loki")["chain/Steps/A"]["expr"], 0, id=typed, step=typed)

    assert incident.logql_range(query, incident.traffic.now - 3600, incident.traffic.now) == []


def test_annotations_mark_tool_list_changes(incident):
    annotation, _ = DASHBOARDS["mcp-overview"]["annotations"]["list"]
    streams = incident.logql_range(interpolate(annotation["expr"], 0), incident.traffic.now - DAY, incident.traffic.now)

    tags = [[each["stream"][name] for name in annotation["tagKeys"].split(",")] for each in streams]
    assert sorted(tags) == [["quiet", "info"], ["shop", "warning"]]


def test_annotations_mark_each_alert_for_as_long_as_it_held(incident):
    _, annotation = DASHBOARDS["mcp-overview"]["annotations"]["list"]
    query = interpolate(annotation["expr"], 15, server=["pay"])

    def marked(ago):
        return list(incident.promql(query, time=incident.traffic.now - ago))

    assert marked(0) == marked(3 * DAY + 50) == [key(rule="server_down", server="pay")]
    assert marked(3 * DAY - 5) == marked(DAY) == []


def test_an_old_error_is_not_new_because_an_upgrade_changed_its_group(incident):
    query = interpolate(TARGETS["overview/Error groups/E"]["expr"], 3600, server=["upgraded"])

    assert [dict(labels)["tool_name"] for labels in incident.logql(query, incident.traffic.now)] == ["other"]


def test_the_filters_offer_servers_and_then_their_tools(incident):
    def options(variable, **chosen):
        query = variable["query"]
        params = {"query": interpolate(query["stream"], 0, **chosen), "start": (incident.traffic.now - 3600) * 10**9}
        url = f"{incident.url('loki')}/loki/api/v1/label/{query['label']}/values"
        return http("GET", url, params=params).json()["data"]

    server, tool, *_ = DASHBOARDS["mcp-overview"]["templating"]["list"]
    assert set(options(server)) >= {"shop", "fleet", ODD_SERVER}
    assert options(tool, server=[ODD_SERVER]) == ["query_db"]
