"""How often slow calls are sampled, on a simulated clock."""

from itertools import chain, repeat
from types import SimpleNamespace

from mcpsight.events import Moment
from mcpsight.record.taps.inprocess import stacks, watchdog


class OpenCall:
    waits = slow_at = slow_in = None


def sample(monkeypatch, costs, seconds):
    """A call that sleeps for 0.35 s and then waits in httpx. Returns it, and the times at which it was sampled."""
    call, running, clock, times = OpenCall(), object(), SimpleNamespace(now=0.0, cpu=0.0), []

    def place_in(_):
        times.append(clock.now)
        clock.cpu += next(costs)
        return stacks.Place("shop:export:1", "asyncio") if clock.now < 0.35 else stacks.Place("shop:export:2", "httpx")

    monkeypatch.setattr(stacks, "place_in", place_in)
    monkeypatch.setattr(watchdog, "time", SimpleNamespace(thread_time=lambda: clock.cpu, process_time=lambda: 0))
    dog = watchdog.Watchdog(None, lambda: {call}, None, None)
    dog.call_started(running, call, Moment(0, 0))
    for tenth in range(1, seconds * 10):
        clock.now = tenth / 10
        dog.look(Moment(clock.now, clock.now))
    dog.call_ending(running, Moment(seconds, seconds))
    return call, times


def test_one_costly_sample_does_not_put_the_blame_on_the_calls_first_line(monkeypatch):
    call, _ = sample(monkeypatch, chain([0.05], repeat(0.0001)), seconds=2)

    assert (call.slow_at, call.slow_in) == ("shop:export:2", "httpx")


def test_sampling_that_stays_costly_keeps_to_its_share_of_the_cpu(monkeypatch):
    _, times = sample(monkeypatch, repeat(0.05), seconds=100)

    assert 0.015 < len(times) * 0.05 / 100 < 0.025
