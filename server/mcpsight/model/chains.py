"""A chain, one burst of calls in one session; and a task, one agent's chains on all its servers."""

from collections import defaultdict

import msgspec

from mcpsight.events import GapEvent, LogEvent
from mcpsight.log.lines import CALLERS_MISTAKES, TimedEvent
from mcpsight.model.assembly import Assembly
from mcpsight.model.calls import UNENDED, Call
from mcpsight.model.findings import NEARBY_SECONDS, Finding, FindingsByChain

# A call's start is on the wall clock and its duration on the monotonic one. The two may differ by this much.
_SLACK_SECONDS = 0.001
_MOST_SHOWN = 200


class Step(msgspec.Struct):
    call: Call
    findings: list[Finding] = []
    logs: list[LogEvent] = []
    retried: Call | None = None
    """The failed or cancelled call that this one tries again."""

    @property
    def retry_of(self) -> int | None:
        return self.retried.step if self.retried else None

    @property
    def logged_exception(self) -> str | None:
        """What the server's own log says was raised. It often tells more than the reply does."""
        log = next((log for log in reversed(self.logs) if log.error_type), None)
        return None if log is None else exception_in(log)


def exception_in(log: LogEvent) -> str:
    return ": ".join(filter(None, [log.error_type, log.error_message]))


def cause_in(log: LogEvent) -> str:
    """For a failure whose reply gave no cause, since the server hid the exception from its client."""
    from mcpsight.record.protocol.failures.causes import reason_for  # Slow to load, and seldom needed.

    return reason_for(log.error_message or "", [], exception=log.error_type).cause if log.error_type else "unknown"


class Chain(msgspec.Struct):
    chain_id: str
    steps: list[Step]
    """In order of time. There is at least one. Workers count steps separately, so step numbers may repeat."""
    findings: list[Finding] = []
    """Findings about its session that name no call, such as a changed tool list."""
    other_calls: list[Call] = []
    """What the same agent called in other chains meanwhile."""
    failed_requests: list[Call] = []
    """Of its session, around its time: reads and other requests that are no tool calls."""
    gaps: list[GapEvent] = []
    """Gaps in which some of its events may have been lost."""

    @property
    def server(self) -> str:
        return self.steps[0].call.server

    @property
    def session_id(self) -> str | None:
        return self.steps[0].call.session_id

    @property
    def agent_id(self) -> str | None:
        return self.steps[0].call.agent_id

    @property
    def started(self) -> float:
        return min(step.call.started for step in self.steps)

    @property
    def ended(self) -> float:
        return max(step.call.ended for step in self.steps)

    @property
    def total_ms(self) -> float:
        return round((self.ended - self.started) * 1000, 3)

    @property
    def failures(self) -> list[Call]:
        return [step.call for step in self.steps if step.call.is_error]

    @property
    def unended(self) -> int:
        return sum(step.call.outcome == UNENDED for step in self.steps)

    @property
    def timeline(self) -> list[Step]:
        """Its steps with the other calls in between."""
        return sorted([*self.steps, *map(Step, self.other_calls)], key=lambda step: step.call.started)


class Task(msgspec.Struct):
    task_id: str
    """An agent's id, a trace's, or the id that a client gave to one of its user's turns."""
    chains: list[Chain]
    """In order of their starts. There is at least one."""
    kind: str = "task"
    """Which of those three it is."""

    @property
    def steps(self) -> list[Step]:
        return sorted((step for chain in self.chains for step in chain.steps), key=lambda step: step.call.started)

    @property
    def servers(self) -> list[str]:
        return list(dict.fromkeys(chain.server for chain in self.chains))

    @property
    def started(self) -> float:
        return self.chains[0].started

    @property
    def total_ms(self) -> float:
        return round((max(chain.ended for chain in self.chains) - self.started) * 1000, 3)

    @property
    def failures(self) -> list[Call]:
        return [step.call for step in self.steps if step.call.is_error]


def around(steps: list[Step], call: Call) -> list[Step]:
    """The steps nearest to that call, as many as a view shows."""
    place = next(place for place, step in enumerate(steps) if step.call is call)
    start = max(0, min(place - _MOST_SHOWN // 2, len(steps) - _MOST_SHOWN))
    return steps[start : start + _MOST_SHOWN]


def chains_of(assembly: Assembly) -> list[Chain]:
    """In order of their starts, and without their `other_calls`."""
    steps: defaultdict[str, list[Step]] = defaultdict(list)
    for call in assembly.calls:
        if call.chain_id:
            steps[call.chain_id].append(Step(call))
    chains = [Chain(chain_id, some) for chain_id, some in steps.items()]
    for chain in chains:
        _mark_retries(chain.steps)
    if assembly.findings or assembly.others:
        _attach(assembly, chains)
    return chains


def chain_in(assembly: Assembly, chain_id: str) -> Chain | None:
    """With its `other_calls`, as far as the assembly has them."""
    chain = next((chain for chain in chains_of(assembly) if chain.chain_id == chain_id), None)
    if chain and (agent := chain.agent_id):
        start, end = chain.started, chain.ended
        chain.other_calls = [
            call
            for call in assembly.calls
            if call.agent_id == agent and call.chain_id != chain_id and call.started <= end and call.ended >= start
        ]
    return chain


def add_surroundings(chains: list[Chain], failed_requests: list[Call], gaps: list[TimedEvent]) -> None:
    """A gap is recorded when it is over, so it may come after the chain that it cut short."""
    of_session: defaultdict[tuple[str, str | None], list[Call]] = defaultdict(list)
    for request in failed_requests:
        of_session[request.server, request.session_id].append(request)
    for chain in chains:
        start, end = chain.started - NEARBY_SECONDS, chain.ended + NEARBY_SECONDS
        chain.failed_requests = [
            each for each in of_session[chain.server, chain.session_id] if start <= each.time <= end
        ]
        chain.gaps = [
            gap
            for time, gap in gaps
            if isinstance(gap, GapEvent) and start <= time <= end
            if gap.server == chain.server and gap.session_id in (None, chain.session_id)
        ]


def _attach(assembly: Assembly, chains: list[Chain]) -> None:
    steps = {(chain.chain_id, step.call.span_id): step for chain in chains for step in chain.steps if step.call.span_id}
    for _, event in assembly.others:
        if isinstance(event, LogEvent) and (step := steps.get((event.chain_id or "", event.span_id or ""))):
            step.logs.append(event)
            if step.call.cause == "unknown":
                step.call.cause = cause_in(event)
    findings = FindingsByChain(assembly.findings)
    for chain in chains:
        for finding in findings.of(chain.chain_id, chain.session_id, chain.started, chain.ended):
            (steps.get((chain.chain_id, finding.span_id or "")) or chain).findings.append(finding)


def _mark_retries(steps: list[Step]) -> None:
    """A retry calls the same tool, or the tool that was meant, after a failed or cancelled call."""
    latest: dict[str | None, Call] = {}
    by_arguments: dict[tuple[str | None, str | None], Call] = {}
    for step in steps:
        call = step.call
        before = by_arguments.get((call.tool_name, call.args_hash)) or latest.get(call.tool_name)
        # A call that began while the other was running cannot be a reaction to its failure.
        if before and call.started >= before.ended - _SLACK_SECONDS and _is_retry(call, before):
            step.retried = before
            by_arguments.pop((before.tool_name, before.args_hash), None)
            for name in (before.tool_name, before.nearest_tool):
                if latest.get(name) is before:
                    del latest[name]
        if call.is_error or call.outcome == "cancelled":
            latest[call.tool_name] = latest[call.nearest_tool or call.tool_name] = call
            by_arguments[call.tool_name, call.args_hash] = call


def _is_retry(call: Call, failure: Call) -> bool:
    """A call with other arguments may be unrelated. It counts only if it corrects the failed call's arguments."""
    was_malformed = failure.error_type in CALLERS_MISTAKES or bool(failure.invalid_fields)
    return bool(call.changed_arguments) or was_malformed or call.args_hash == failure.args_hash
