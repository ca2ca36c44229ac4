"""Whether clients can use one server, and when they could not."""

import math

import msgspec

from mcpsight.events import AUTH_REJECTED, HeartbeatEvent, RpcEvent, SessionEvent
from mcpsight.model.calls import Call
from mcpsight.model.findings import Finding
from mcpsight.rules.figures import DAY, HOUR, MINUTE
from mcpsight.rules.liveness import BACK_WITHIN, GRACE, LATE_BY, PROBE, Instance, Liveness, Trouble
from mcpsight.rules.lockout import HANDSHAKES, LISTING, TOOL_CALL, WAYS_IN, Lockout
from mcpsight.settings import Settings

BY_SILENCE = ("silent", "stopped")
"""The kinds of outage that only a lack of events shows."""
REMEMBERED = 7 * DAY
NO_ANSWER = ("transport_error", "cancelled", "abandoned")
"""The outcomes of a call that the server did not answer."""
GIVEN_UP_AFTER_MS = 1000
_KINDS = ("crash_loop", "blocked_loop", "stopped", "silent", "unreachable", PROBE, "handshake")
"""The first that holds explains the others."""
_NOT_THE_WAY_IN = ("denied", "not_found", "bad_request", "rate_limited")
SHELL_CANNOT_RUN = (126, 127)
_ASLEEP_FROM = 15 * MINUTE
_OUTWEIGHED_AFTER = 30
"""Once no client has failed for so long, a probe that passes shows that the server is back."""
_MOST_INTERRUPTIONS = 10_000
_SESSION = "session"
_METHOD_NOT_FOUND = -32601
_NEVER_HEARD = "It is expected to be up, and nothing has been recorded from it."


class Interruption(msgspec.Struct):
    kind: str
    summary: str
    since: float
    until: float | None = None
    is_outage: bool = False
    """It lasted too long for a restart."""

    def touches(self, first: float, last: float) -> bool:
        return self.since - LATE_BY <= last and (self.until is None or first <= self.until + LATE_BY)


class Uptime(msgspec.Struct):
    """All that `AvailabilityTracker` remembers."""

    liveness: Liveness = msgspec.field(default_factory=Liveness)
    lockout: Lockout | None = None
    last_answer: float = 0
    last_success: float = 0
    interruptions: list[Interruption] = []
    """Oldest first. Only the last may still be open."""


class AvailabilityTracker:
    def __init__(self, server: str, settings: Settings, began: float, uptime: Uptime) -> None:
        """`began` is since when anybody has been looking."""
        self._server, self._began, self.uptime = server, began, uptime
        self._liveness = uptime.liveness
        self._observed = math.inf
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        self._expect_up = settings.for_server(self._server).expect_up
        self._is_named = is_named_as_expected(self._server, settings)

    def hear(self, beat: HeartbeatEvent, time: float, until: float) -> None:
        """`until` is the time of the last heartbeat like it that follows with no break."""
        self.observe(time)
        if self._is_waking(beat, time):
            self.uptime.interruptions.pop()
        came_up, lockout = self._liveness.hear(beat, time, until), self.uptime.lockout
        if lockout and came_up and (lockout.last - lockout.first < GRACE or not lockout.has_error_replies):
            lockout.came_up = max(lockout.came_up, time)
        self.observe(time)

    def _is_waking(self, beat: HeartbeatEvent, time: float) -> bool:
        """The same process goes on after a long silence, on a machine that is not always on."""
        known, current = self._liveness.instances.get(f"{beat.tap} {beat.instance}"), self._open
        is_service = self._expect_up or self._liveness.is_always_on
        return bool(
            known and current and current.kind == "silent" and time - known.last > _ASLEEP_FROM and not is_service
        )

    def see_session(self, event: SessionEvent, time: float) -> None:
        """A stdio server has no heartbeat. If it is expected to be up all the same, an open session stands for one."""
        if self._is_named and event.transport == "stdio" and event.phase != "identity":
            self.observe(time)
            phase = "alive" if event.phase == "start" else "stopped"
            instances = self._liveness.instances
            for ended in [key for key, each in instances.items() if each.tap == _SESSION and each.phase == "stopped"]:
                del instances[ended]
            instances[f"{_SESSION} {event.session_id}"] = Instance(_SESSION, time, time, time, phase, REMEMBERED)
            self.observe(time)

    def see_call(self, call: Call) -> None:
        if call.outcome not in NO_ANSWER:
            self.see_answer(call.time, TOOL_CALL, not call.is_error)
        elif self._is_behind_proxy and _got_no_answer(call):
            self._fail(call.time, call.started, TOOL_CALL, call, call.label)
            self.observe(call.time)

    def see_request(self, request: Call | RpcEvent, time: float) -> None:
        if request.method not in WAYS_IN or request.error_type == AUTH_REJECTED:
            return
        # A server need not have tools, and a listing in a session that has expired is tried again in a new one.
        has_expired = request.outcome == "transport_error" and request.cause in _NOT_THE_WAY_IN
        if request.method == LISTING and (request.error_code == _METHOD_NOT_FOUND or has_expired):
            return
        if request.outcome == "ok":
            self.see_answer(time, request.method, is_success=False)
            return
        is_fault, method = request.blame == "server", request.method if request.method in HANDSHAKES else HANDSHAKES[0]
        if is_fault and not request.is_error and (lockout := self.uptime.lockout):
            lockout.faults = max(lockout.faults, 1)  # Its finding has counted it as a try.
        elif is_fault or (not request.is_error and _got_no_answer(request)):
            if lockout := self._fail(time, time - (request.duration_ms or 0) / 1000, method, request):
                lockout.faults += is_fault
                lockout.has_error_replies |= request.outcome not in NO_ANSWER
            self.observe(time)

    def see_finding(self, finding: Finding) -> None:
        time, lockout = finding.time, self.uptime.lockout
        began = time - (finding.duration_ms or 0) / 1000
        if finding.anomaly == "hung_request":
            # A request is reported at `info` first, which may only be a slow start.
            if finding.severity == "info" or not lockout:
                lockout = self._fail(time, began, LISTING if finding.method == LISTING else HANDSHAKES[0], finding)
            if lockout and finding.is_above_info:
                lockout.faults += 1
        elif finding.anomaly == "hung_call" and finding.severity == "info" and self._is_behind_proxy:
            self._fail(time, began, TOOL_CALL, finding, finding.label)
        elif finding.anomaly == "crash":
            lost_its_handshake = lockout and lockout.faults and abs(time - lockout.last) < 1
            if not lost_its_handshake and finding.exit_code in SHELL_CANNOT_RUN and not finding.span_id:
                lockout, lost_its_handshake = self._fail(time, time, HANDSHAKES[0], finding), True
            if lockout and lost_its_handshake:
                lockout.cannot_start, lockout.faults = True, max(lockout.faults, 1)
        else:
            return
        self.observe(time)

    def see_answer(self, time: float, method: str, is_success: bool) -> None:
        uptime = self.uptime
        if is_success and time > uptime.last_success:
            uptime.last_success = time
        if uptime.lockout and not uptime.lockout.is_ended_by(method):
            return
        if is_interrupted := self._open is not None:
            self.observe(time)
        if uptime.lockout and time >= uptime.lockout.last:
            uptime.lockout = None
        if time > uptime.last_answer:
            uptime.last_answer = time
        if is_interrupted:
            self.observe(time)

    def _fail(
        self, time: float, began: float, method: str, of: Call | RpcEvent | Finding, tool: str | None = None
    ) -> Lockout | None:
        """None if the server has answered since the request began."""
        uptime = self.uptime
        if began < uptime.last_answer and (method == TOOL_CALL or time < uptime.last_answer):
            return None
        self.observe(time)
        lockout = uptime.lockout
        if not lockout or (time - lockout.last > BACK_WITHIN and not self._lockout_trouble(time)):
            lockout = uptime.lockout = Lockout(max(began, time - MINUTE, uptime.last_answer), time)
        lockout.add(time, method, of.user, of.tenant, tool)
        return lockout

    @property
    def _is_behind_proxy(self) -> bool:
        """Elsewhere a call is lost only with its whole session, or is held up by its own tool."""
        return any(each.tap == "proxy" for each in self._liveness.instances.values())

    @property
    def _open(self) -> Interruption | None:
        found = self.uptime.interruptions
        return found[-1] if found and found[-1].until is None else None

    @property
    def _is_expected(self) -> bool:
        return self._liveness.has_run_for_a_day if self._expect_up is None else self._expect_up

    def _forgotten_at(self, trouble: Trouble) -> float:
        """A server that shows no sign of life for so long is taken for retired."""
        if trouble.due == math.inf:
            return trouble.last_seen + GRACE
        if self._expect_up:
            return math.inf
        return trouble.last_seen + (REMEMBERED if self._is_expected else DAY if self._liveness.instances else HOUR)

    def _lockout_trouble(self, now: float) -> Trouble | None:
        lockout = self.uptime.lockout
        if lockout and now >= lockout.last + _OUTWEIGHED_AFTER and self._liveness.passes_probe(now):
            lockout.came_up = now
        trouble = lockout.trouble(is_service=bool(self._liveness.instances)) if lockout else None
        return trouble if trouble and now < self._forgotten_at(trouble) else None

    def trouble(self, now: float, trusts_silence: bool = True) -> Trouble | None:
        """Without `trusts_silence`, a lack of events shows nothing: they may be on their way."""
        if not (self._liveness.instances or self.uptime.lockout or self._is_named):
            return None
        found = list(self._liveness.troubles(now, self._is_expected, self.uptime.last_answer))
        if self._is_named and not (self._liveness.instances or self.uptime.last_answer):
            found.append(Trouble("silent", self._began, self._began + BACK_WITHIN, now, _NEVER_HEARD))
        stops = [each.since for each in found if each.kind == "stopped"]
        if stops and self._expect_up is False:
            return None
        if found and (not trusts_silence or self._liveness.passes_probe(now)):
            found = [each for each in found if each.kind not in BY_SILENCE]
        found += filter(None, [self._lockout_trouble(now)])
        if not (found := [each for each in found if now < self._forgotten_at(each)]):
            return None
        shown = [each for each in found if each.due < math.inf] or found
        since, due = min(each.since for each in shown), min(each.due for each in shown)
        # A restart has its full time, and then a moment for the proxy or the probe to see that it is over.
        starts = [each.first for each in self._liveness.recorders if since < each.first <= since + BACK_WITHIN]
        waits = [stop + BACK_WITHIN for stop in stops if stop < since + LATE_BY]
        due = max([due, *waits, *(start + LATE_BY for start in starts)])
        leading = min(shown, key=lambda each: _KINDS.index(each.kind))
        return leading._replace(since=since, due=due, last_seen=max(each.last_seen for each in shown))

    def outage(self, now: float) -> Trouble | None:
        """For one look, which cannot wait: where clients are failing now, it need not outlast a restart."""
        trouble, lockout = self.observe(now), self.uptime.lockout
        is_plain = lockout and self._lockout_trouble(now) and (lockout.has_hit_many or not self._liveness.instances)
        return trouble if trouble and (now >= trouble.due or (is_plain and trouble.due < math.inf)) else None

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
            current.kind, current.summary, current.is_outage = trouble.kind, trouble.summary, now >= trouble.due
            if current.is_outage:
                last_outage = next((each.until or 0 for each in reversed(record[-100:-1]) if each.is_outage), 0)
                current.since = max(trouble.since, last_outage)
        elif current and not trouble:
            current.until = max(now, current.since)
        return trouble

    def _next_change(self, now: float) -> float:
        """When the verdict may next change with no event."""
        times = {each.last + each.interval + LATE_BY + 0.001 for each in self._liveness.instances.values()}
        if trouble := self.trouble(now):
            times |= {trouble.due, self._forgotten_at(trouble)}
        if self.uptime.lockout:
            times.add(self.uptime.lockout.last + _OUTWEIGHED_AFTER)
        return min((time for time in times if time > now), default=math.inf)

    def unrecorded_for(self, now: float) -> float:
        """For how long its recorder has been silent, if the probe shows that the server is up."""
        if not self._liveness.passes_probe(now):
            return 0
        found = self._liveness.troubles(now, False, self.uptime.last_answer)
        return max((now - each.since for each in found if each.due <= now < each.since + DAY), default=0)

    def is_back(self, now: float) -> bool:
        """Whether anything shows that it is up."""
        lately = now - self.uptime.last_answer < 2 * BACK_WITHIN
        lockout = self.uptime.lockout
        is_alive = any(each.is_alive(now) for each in self._liveness.instances.values())
        return lately or (is_alive and not (lockout and lockout.came_up <= lockout.last))

    def explains_all(self, trouble: Trouble) -> bool:
        """False while calls succeed, as when only the probe's way in is broken. Other alerts then still matter."""
        return self.uptime.last_success < trouble.since + LATE_BY or trouble.kind == "crash_loop"

    def interruptions_after(self, time: float) -> list[Interruption]:
        """Those that have ended."""
        return [each for each in self.uptime.interruptions[-100:] if each.until is not None and each.until > time]

    def forget_old(self, clock: float) -> bool:
        """True if nothing is left."""
        uptime = self.uptime
        uptime.interruptions = [each for each in uptime.interruptions if (each.until or clock) > clock - DAY]
        last = max(uptime.last_answer, *(each.last for each in self._liveness.instances.values()), 0)
        return not (self._is_named or self.trouble(clock)) and last < clock - REMEMBERED


def is_named_as_expected(server: str, settings: Settings) -> bool:
    return bool(settings.by_server.get(server, {}).get("expect_up"))


def _got_no_answer(request: Call | RpcEvent) -> bool:
    if request.outcome == "transport_error":
        return request.cause not in _NOT_THE_WAY_IN
    return request.outcome in NO_ANSWER and (request.duration_ms or 0) >= GIVEN_UP_AFTER_MS
