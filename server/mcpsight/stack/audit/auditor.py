"""One host's audit: which recordings to compare in a round, and when it is safe to mend them."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mcpsight.backends.api import NoAnswerError, Service, ServiceError
from mcpsight.stack.audit import copies
from mcpsight.stack.audit.heartbeat import ShipperHeartbeat
from mcpsight.stack.audit.ledger import Ledger
from mcpsight.stack.audit.recording import Balance, Recording, recordings
from mcpsight.stack.audit.slots import UnreadableFileError

# Files that were exact are compared again in turn, about this many lines a round.
_LINES_CHECKED_AGAIN = 100_000


class AuditedFiles:
    """The recordings that are within Loki's retention. One that cannot be read does not hold up the rest."""

    def __init__(self, logs: Path, ledger: Ledger, complain: Callable[[str], None]) -> None:
        self._logs, self._ledger, self._complain = logs, ledger, complain
        self.by_path: dict[Path, Recording] = {}

    def compare(self, since: int, until: int) -> None:
        current = []
        for path in recordings(self._logs):
            with self.skipping_unreadable():
                if path.stat().st_mtime >= since:
                    current.append(path)
        known = {path: recording for path, recording in self.by_path.items() if path in current}
        self.by_path = known | {path: Recording(path, self._ledger) for path in current if path not in known}
        for recording in self.by_path.values():
            with self.skipping_unreadable():
                recording.compare(since, until)

    @contextmanager
    def skipping_unreadable(self) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            pass  # Pruned or compressed just now.
        except UnreadableFileError as error:
            self._complain(str(error))


class Auditor:
    def __init__(
        self, logs: Path, ledger: Ledger, promtail: Service, heartbeat: ShipperHeartbeat, say: Callable[[str], None]
    ) -> None:
        self._logs, self._ledger, self._promtail, self._heartbeat, self._say = logs, ledger, promtail, heartbeat, say
        self._recordings = AuditedFiles(logs, ledger, say)
        self._starts = ("", "")
        self._restarted = False
        self._rounds_shipping = 0
        self._recheck_budget = 0

    def round(self) -> tuple[Balance, Balance]:
        """Returns the files' balance, and the lines that this round began to mend."""
        # A round that fails counts as one in which nothing was shipped.
        rounds_shipping, self._rounds_shipping = self._rounds_shipping, 0
        status = self._ledger.status()
        if self._note_restart(status.loki_started) or not self._heartbeat.is_arriving(self._ledger):
            rounds_shipping = -1
        # Only after two rounds of shipping is a line that has not arrived lost, and not just on its way.
        is_settled = rounds_shipping >= 1
        self._recheck_some(everything=is_settled and self._restarted)
        self._restarted &= not is_settled
        self._recordings.compare(status.horizon, int(time.time() - self._heartbeat.interval))
        mended = self._mend() if is_settled else Balance()
        copies.tidy(self._logs)
        self._rounds_shipping = rounds_shipping + 1
        return Balance.of_all(each.balance for each in self._recordings.by_path.values()), mended

    def _note_restart(self, loki_started: str) -> bool:
        """After a restart, Promtail may send any line again, and Loki may have a new disk."""
        promtail_started = self._starts[1]
        with suppress(NoAnswerError):
            promtail_started = self._promtail.started()
        earlier, self._starts = self._starts, (loki_started, promtail_started)
        self._restarted |= self._starts != earlier
        return self._starts != earlier

    def _recheck_some(self, everything: bool) -> None:
        queue = self._recordings.by_path
        self._recheck_budget = min(self._recheck_budget, 0) + _LINES_CHECKED_AGAIN
        for path in list(queue):
            if self._recheck_budget <= 0 and not everything:
                return
            queue[path] = recording = queue.pop(path)
            recording.check_again()
            self._recheck_budget -= 0 if everything else recording.balance.recorded

    def _mend(self) -> Balance:
        all_mended = []
        for path, recording in self._recordings.by_path.items():
            try:
                mended = recording.mend(pause=4 * self._heartbeat.interval)
            except (ServiceError, OSError) as error:
                self._say(f"{path} could not be mended, and will be tried again: {error}")
                continue
            if mended.missing:
                self._say(f"{path}: shipping {mended.missing} lines again that Loki lacks.")
            if mended.extra:
                self._say(f"{path}: {mended.extra} lines count twice. They will stop doing so within five minutes.")
            all_mended.append(mended)
        return Balance.of_all(all_mended)
