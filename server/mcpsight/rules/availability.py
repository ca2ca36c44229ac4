"""Whether clients can use one server, and when they could not."""

import math
from collections.abc import Iterator

import msgspec

from mcpsight.events import AUTH_REJECTED, HeartbeatEvent, RpcEvent, SessionEvent, ToolsEvent
from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.rules.figures import DAY, HOUR, MINUTE
from mcpsight.rules.liveness import BACK_WITHIN, GRACE, LATE_BY, PROBE, Instance, Liveness, Trouble, as_plain_text
from mcpsight.rules.streaks import HANDSHAKE, LISTING, STEP_OF, TOOL_CALL, UNREAD, FailureStreak
from mcpsight.settings import Settings, ToolSettings

BY_MISSING_HEARTBEATS = ("silent", "stopped")
"""The kinds of outage that only a lack of events shows."""
REMEMBERED = 7 * DAY
NO_ANSWER = ("transport_error", "cancelled", "abandoned")
"""The outcomes of a call that the server did not answer."""
GIVEN_UP_AFTER_MS = 1000
_KINDS = ("crash_loop", "blocked_loop", "stopped", "silent", "unreachable", PROBE, "handshake", "no_tools")
"""Kinds of trouble, by priority: the first that holds explains the others."""
_CAUSES_OF_NO_OUTAGE = ("denied", "not_found", "bad_request", "rate_limited")
"""With these, the server was reached, and refused one request."""
SHELL_CANNOT_RUN = (126, 127)
_ASLEEP_FROM = 15 * MINUTE
_OUTWEIGHED_AFTER = 30
"""Once no client has failed for so long, a probe that passes shows that the server is back."""
_SETTLES_WITHIN = 30
"""When a server is back, calls succeed before the proxy's or the probe's next heartbeat says so."""
_RECURS_WITHIN = 5 * MINUTE
_MOST_INTERRUPTIONS = 10_000
_SESSION = "session"
_METHOD_NOT_FOUND = -32601
_NEVER_HEARD = "It is expected to be up, and nothing has been recorded from it."


class Interruption(msgspec.Struct):
    """A time in which clients could not use a server: a restart, or an outage."""

    kind: str
    summary: str
    since: float
    until: float | None = None
    is_outage: bool = False
    """It lasted too long for a restart."""
    first_success: float | None = None
    """From when calls succeeded all the same, as when only the probe's way in is broken."""

    @property
    def explains_until(self) -> float:
        """Until when it is the reason for whatever else went wrong."""
        if self.kind == "handshake" and not self.is_outage and (self.until or 0) - self.since > BACK_WITHIN:
            return -math.inf  # Requests that fail again and again are no restart.
        works_from = math.inf if self.first_success is None or self.kind == "crash_loop" else self.first_success
        return min(works_from + _SETTLES_WITHIN, math.inf if self.until is None else self.until + LATE_BY)

    def touches(self, first: float, last: float) -> bool:
        return self.since - LATE_BY <= last and first <= self.explains_until

    def explains(self, call: Call) -> bool:
        """An outage explains all that went wrong during it. A restart explains only the calls that it cut off."""
        return (self.is_outage or call.outcome == "transport_error") and self.touches(call.started + LATE_BY, call.time)


class Uptime(msgspec.Struct):
    """All that `AvailabilityTracker` remembers."""

    liveness: Liveness = msgspec.field(default_factory=Liveness)
    streak: FailureStreak | None = None
    steps: dict[str, FailureStreak] = {}
    """By step: the handshake, the listing or the call. Only a success of that step ends each."""
    empty_listings: tuple[float, float] | None = None
    """The first and the last listing since its tool list became empty."""
    last_answer: float = 0
    last_call_answer: float = 0
    last_success: float = 0
    interruptions: list[Interruption] = []
    """Oldest first. Only the last may still be open."""


class AvailabilityTracker:
    def __init__(self, server: str, settings: Settings, began: float, uptime: Uptime) -> None:
        """`began` is when watching began."""
        self._server, self._began, self.uptime = server, began, uptime
        self._liveness = uptime.liveness
        self._observed = math.inf
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._settings = settings
        self._expect_up = settings.for_server(self._server).expect_up
        self._is_set_to_be_up = is_named_as_expected(self._server, settings)

    def add_heartbeat(self, beat: HeartbeatEvent, time: float, until: float) -> None:
        """With a later `until`, it stands for a run of identical heartbeats that ends then."""
        self.observe(time)
        if self._is_waking(beat, time):
            self.uptime.interruptions.pop()
        came_up, streak = self._liveness.add_heartbeat(beat, time, until), self.uptime.streak
        if streak and came_up and (streak.last - streak.first < GRACE or not streak.has_error_replies):
            streak.came_up = max(streak.came_up, time)
        if came_up and beat.tap != PROBE:
            self.uptime.steps = {step: each for step, each in self.uptime.steps.items() if each.last > time}
        self.observe(time)

    def _is_waking(self, beat: HeartbeatEvent, time: float) -> bool:
        """Whether a laptop woke: the same process goes on after a long gap, and the server is no service."""
        known, current = self._liveness.instances.get(f"{beat.tap} {beat.instance}"), self._open
        is_service = self._expect_up or self._liveness.is_always_on
        return bool(
            known and current and current.kind == "silent" and time - known.last > _ASLEEP_FROM and not is_service
        )

    def add_session(self, event: SessionEvent, time: float) -> None:
        """A stdio server has no heartbeat. If it is expected to be up all the same, an open session stands for one."""
        if self._is_set_to_be_up and event.transport == "stdio" and event.phase != "identity":
            self.observe(time)
            phase = "alive" if event.phase == "start" else "stopped"
            instances = self._liveness.instances
            for ended in [key for key, each in instances.items() if each.tap == _SESSION and each.phase == "stopped"]:
                del instances[ended]
            instances[f"{_SESSION} {event.session_id}"] = Instance(_SESSION, time, time, time, phase, REMEMBERED)
            self.observe(time)

    def add_tools(self, event: ToolsEvent, time: float) -> None:
        uptime = self.uptime
        if event.tool_count and not uptime.empty_listings:
            return
        self.observe(time)
        if event.tool_count:
            uptime.empty_listings = None
        elif uptime.last_success and not uptime.empty_listings:
            uptime.empty_listings = time, time
        self.observe(time)

    def add_call(self, call: Call) -> None:
        if call.outcome not in NO_ANSWER:
            self.add_answer(call.time, TOOL_CALL, not call.is_error)
        elif self._is_behind_proxy and _got_no_answer(call):
            self._fail(call.time, call.started, TOOL_CALL, call, call.label)
            self.observe(call.time)

    def add_request(self, request: Call | RpcEvent, time: float) -> None:
        if request.method not in STEP_OF or request.error_type == AUTH_REJECTED:
            return
        # A server need not have tools, and a listing in a session that has expired is tried again in a new one.
        has_expired = request.outcome == "transport_error" and request.cause in _CAUSES_OF_NO_OUTAGE
        if request.method == LISTING and (request.error_code == _METHOD_NOT_FOUND or has_expired):
            return
        if request.outcome == "ok":
            self.add_answer(time, request.method, is_success=False)
            return
        is_fault, method = request.blame == "server", STEP_OF[request.method]
        if is_fault and not request.is_error and (streak := self.uptime.streak):
            streak.faults = max(streak.faults, 1)  # The hung_request finding has already counted this attempt.
        elif is_fault or (not request.is_error and _got_no_answer(request)):
            if streak := self._fail(time, time - (request.duration_ms or 0) / 1000, method, request):
                streak.faults += is_fault
                streak.has_error_replies |= request.outcome not in NO_ANSWER
            self.observe(time)

    def add_finding(self, finding: Finding) -> None:
        time, streak = finding.time, self.uptime.streak
        began = time - (finding.duration_ms or 0) / 1000
        if finding.anomaly == "hung_request":
            # A request that was reported at `info` first, as a slow start may be, has been counted then.
            if finding.severity == "info" or not streak or began > streak.first + 1:
                streak = self._fail(time, began, LISTING if finding.method == LISTING else HANDSHAKE, finding)
            if streak and finding.is_above_info:
                streak.faults += 1
        elif finding.anomaly == "hung_call" and finding.severity == "info":
            self._add_stalled_call(finding, began)
        elif finding.anomaly == "crash":
            lost_its_handshake = streak and streak.faults and abs(time - streak.last) < 1
            if not lost_its_handshake and finding.exit_code in SHELL_CANNOT_RUN and not finding.span_id:
                streak, lost_its_handshake = self._fail(time, time, HANDSHAKE, finding), True
            if streak and lost_its_handshake:
                streak.cannot_start, streak.faults = True, max(streak.faults, 1)
        else:
            return
        self.observe(time)

    def _add_stalled_call(self, finding: Finding, began: float) -> None:
        if self._settings.for_tool(self._server, finding.label).hung_after > ToolSettings().hung_after:
            return
        if self._is_behind_proxy:
            self._fail(finding.time, began, TOOL_CALL, finding, finding.label)
        elif self._liveness.instances and began >= self.uptime.last_call_answer:
            # Its event loop turns, but every thread or connection of a pool may be taken.
            stall = self._fail_step(finding.time, began, TOOL_CALL, finding, finding.label)
            stall.place = finding.slow_at and as_plain_text(finding.slow_at)

    def add_answer(self, time: float, method: str, is_success: bool) -> None:
        uptime, current = self.uptime, self._open
        if current:
            self.observe(time)
        if is_success:
            uptime.last_success, uptime.empty_listings = max(time, uptime.last_success), None
            if current and current.first_success is None and time > current.since + LATE_BY:
                current.first_success = time
        if method == TOOL_CALL and time > uptime.last_call_answer:
            uptime.last_call_answer = time
        elif method == LISTING and uptime.empty_listings:
            uptime.empty_listings = uptime.empty_listings[0], time
        if uptime.steps:
            passed = (method, HANDSHAKE) if method != TOOL_CALL else (method,)
            uptime.steps = {step: each for step, each in uptime.steps.items() if step not in passed or each.last > time}
        if not uptime.streak or uptime.streak.is_ended_by(method):
            if uptime.streak and time >= uptime.streak.last:
                uptime.streak = None
            if time > uptime.last_answer:
                uptime.last_answer = time
        if current or uptime.empty_listings:
            self.observe(time)

    def _fail(
        self, time: float, began: float, method: str, of: Call | RpcEvent | Finding, tool: str | None = None
    ) -> FailureStreak | None:
        """Adds a failed request to the streak. None if the server has answered since the request began."""
        uptime = self.uptime
        # Failures with no answer between them count once for a step, since all steps may be failing.
        is_after_an_answer = not uptime.streak or method not in uptime.streak.methods
        if is_after_an_answer and method != UNREAD and (method != TOOL_CALL or began >= uptime.last_call_answer):
            self._fail_step(time, began, method, of, tool)
        if began < uptime.last_answer and (method == TOOL_CALL or time < uptime.last_answer):
            return None
        self.observe(time)
        streak = uptime.streak
        if not streak or (time - streak.last > BACK_WITHIN and not self._streak_trouble(time)):
            streak = uptime.streak = FailureStreak(max(began, time - MINUTE, uptime.last_answer), time)
        streak.add(time, method, of.user, of.tenant, tool)
        return streak

    def _fail_step(
        self, time: float, began: float, step: str, of: Call | RpcEvent | Finding, tool: str | None
    ) -> FailureStreak:
        found = self.uptime.steps.get(step)
        if not found or (time - found.last > _RECURS_WITHIN and not found.trouble_of_one_step()):
            found = self.uptime.steps[step] = FailureStreak(max(began, time - MINUTE), time)
        found.add(time, step, of.user, of.tenant, tool)
        return found

    @property
    def _is_behind_proxy(self) -> bool:
        """Only a proxy records calls that never reached the server."""
        return any(each.tap == "proxy" for each in self._liveness.instances.values())

    @property
    def _open(self) -> Interruption | None:
        found = self.uptime.interruptions
        return found[-1] if found and found[-1].until is None else None

    @property
    def _is_expected(self) -> bool:
        return self._liveness.has_run_for_a_day if self._expect_up is None else self._expect_up

    def _forgotten_at(self, trouble: Trouble) -> float:
        """When the trouble stops counting. A server with no sign of life for so long is taken for retired."""
        if trouble.outage_at == math.inf:
            return trouble.last_seen + GRACE
        if self._expect_up:
            return math.inf
        return trouble.last_seen + (REMEMBERED if self._is_expected else DAY if self._liveness.instances else HOUR)

    def _streak_trouble(self, now: float) -> Trouble | None:
        streak = self.uptime.streak
        if streak and now >= streak.last + _OUTWEIGHED_AFTER and self._liveness.passes_probe(now):
            streak.came_up = now
        trouble = streak.trouble(is_service=bool(self._liveness.instances)) if streak else None
        return trouble if trouble and now < self._forgotten_at(trouble) else None

    def _step_troubles(self, now: float) -> Iterator[Trouble | None]:
        """Steps that fail while others work. A probe that passes clears the handshake and the listing."""
        passes_probe = self._liveness.passes_probe(now)
        for step, each in self.uptime.steps.items():
            if step == TOOL_CALL or not passes_probe or now < each.last + _OUTWEIGHED_AFTER:
                yield each.trouble_of_one_step()
        first, last = self.uptime.empty_listings or (0, 0)
        if last > first + 1:  # One empty list may be that of one user with no rights.
            yield Trouble("no_tools", first, first + GRACE, last, "Its tool list has become empty.")

    def trouble(self, now: float, heartbeats_are_current: bool = True) -> Trouble | None:
        """The leading reason to think that the server is down. Missing heartbeats count only if they are current."""
        uptime = self.uptime
        if not (
            self._liveness.instances or uptime.streak or uptime.steps or uptime.empty_listings or self._is_set_to_be_up
        ):
            return None
        found = list(self._liveness.troubles(now, self._is_expected, self.uptime.last_answer))
        if self._is_set_to_be_up and not (self._liveness.instances or self.uptime.last_answer):
            found.append(Trouble("silent", self._began, self._began + BACK_WITHIN, now, _NEVER_HEARD))
        stops = [each.since for each in found if each.kind == "stopped"]
        if stops and self._expect_up is False:
            return None
        if found and (not heartbeats_are_current or self._liveness.passes_probe(now)):
            found = [each for each in found if each.kind not in BY_MISSING_HEARTBEATS]
        found += filter(None, [self._streak_trouble(now), *self._step_troubles(now)])
        if not (found := [each for each in found if now < self._forgotten_at(each)]):
            return None
        shown = [each for each in found if each.outage_at < math.inf] or found
        since, outage_at = min(each.since for each in shown), min(each.outage_at for each in shown)
        # A restart has its full time, and then a moment for the proxy or the probe to see that it is over.
        starts = [each.first for each in self._liveness.recorders if since < each.first <= since + BACK_WITHIN]
        waits = [stop + BACK_WITHIN for stop in stops if stop < since + LATE_BY]
        outage_at = max([outage_at, *waits, *(start + LATE_BY for start in starts)])
        leading = min(shown, key=lambda each: _KINDS.index(each.kind))
        return leading._replace(since=since, outage_at=outage_at, last_seen=max(each.last_seen for each in shown))

    def outage(self, now: float) -> Trouble | None:
        """The outage for a one-off check. That cannot wait, so clients that are failing now count at once."""
        trouble, streak = self.observe(now), self.uptime.streak
        is_clearly_down = streak and self._streak_trouble(now) and (streak.has_hit_many or not self._liveness.instances)
        return (
            trouble
            if trouble and (now >= trouble.outage_at or (is_clearly_down and trouble.outage_at < math.inf))
            else None
        )

    def observe(self, now: float) -> Trouble | None:
        """As `trouble`, and it brings the record of interruptions up to `now`."""
        while now - self._observed > 2 and (change := self._next_change(self._observed)) < now:
            self._record(change)
        return self._record(now)

    def _record(self, now: float) -> Trouble | None:
        self._observed = now
        trouble, current, record = self.trouble(now), self._open, self.uptime.interruptions
        if current and current.summary == _NEVER_HEARD and not (trouble and trouble.summary == _NEVER_HEARD):
            record.pop()  # The time before a server was first recorded is no outage.
            current = None
        if trouble and not current:
            record.append(current := Interruption(trouble.kind, trouble.summary, trouble.since))
            del record[:-_MOST_INTERRUPTIONS]
        if trouble and current and not current.is_outage:
            current.kind, current.summary, current.is_outage = trouble.kind, trouble.summary, now >= trouble.outage_at
            if current.is_outage:
                last_outage = next((each.until or 0 for each in reversed(record[-100:-1]) if each.is_outage), 0)
                current.since = max(trouble.since, last_outage)
        elif current and not trouble:
            current.until = max(now, current.since)
            if len(record) > 1 and _is_recurrence(*record[-2:]):
                record.pop()
                record[-1].until = current.until
        return trouble

    def _next_change(self, now: float) -> float:
        """When the verdict may next change with no event."""
        times = {each.last + each.interval + LATE_BY + 0.001 for each in self._liveness.instances.values()}
        if trouble := self.trouble(now):
            times |= {trouble.outage_at, self._forgotten_at(trouble)}
        if self.uptime.streak:
            times.add(self.uptime.streak.last + _OUTWEIGHED_AFTER)
        return min((time for time in times if time > now), default=math.inf)

    def unrecorded_for(self, now: float) -> float:
        """For how long its recorder has been silent, if the probe shows that the server is up."""
        if not self._liveness.passes_probe(now):
            return 0
        found = self._liveness.troubles(now, False, self.uptime.last_answer)
        return max((now - each.since for each in found if each.outage_at <= now < each.since + DAY), default=0)

    def is_back(self, now: float) -> bool:
        """Whether anything shows that it is up."""
        lately = now - self.uptime.last_answer < 2 * BACK_WITHIN
        streak = self.uptime.streak
        is_alive = any(each.is_alive(now) for each in self._liveness.instances.values())
        return lately or (is_alive and not (streak and streak.came_up <= streak.last))

    def explains_all(self, now: float) -> bool:
        """False once calls succeed during an interruption. Other alerts then still matter."""
        return not self._open or now <= self._open.explains_until

    def ended_with_new_process(self, outage: Interruption) -> bool:
        """Whether an outage that nobody watched was real. After a machine's sleep, the same process goes on."""
        since, until = outage.since, outage.until or math.inf
        started = [each.first for each in self._liveness.recorders if each.last >= until]
        is_worth_telling = until - since >= GRACE and (self._is_expected or until - since <= HOUR)
        return is_worth_telling and since < min(started, default=0) <= until + LATE_BY

    def interruptions_after(self, time: float) -> list[Interruption]:
        """The interruptions that ended after `time`."""
        return [each for each in self.uptime.interruptions[-100:] if each.until is not None and each.until > time]

    def forget_old(self, clock: float) -> bool:
        """True if nothing is left."""
        uptime = self.uptime
        uptime.interruptions = [each for each in uptime.interruptions if (each.until or clock) > clock - DAY]
        last = max(uptime.last_answer, *(each.last for each in self._liveness.instances.values()), 0)
        return not (self._is_set_to_be_up or self.trouble(clock)) and last < clock - REMEMBERED


def is_named_as_expected(server: str, settings: Settings) -> bool:
    return bool(settings.by_server.get(server, {}).get("expect_up"))


def _is_recurrence(earlier: Interruption, later: Interruption) -> bool:
    """Both are brief runs of failed requests, and close together."""
    are_brief = all(each.kind == "handshake" and not each.is_outage for each in (earlier, later))
    return are_brief and later.since - (earlier.until or 0) < _RECURS_WITHIN


def _got_no_answer(request: Call | RpcEvent) -> bool:
    if request.outcome == "transport_error":
        return request.cause not in _CAUSES_OF_NO_OUTAGE
    return request.outcome in NO_ANSWER and (request.duration_ms or 0) >= GIVEN_UP_AFTER_MS
