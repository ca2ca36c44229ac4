"""Deletes what is older than `keep`, at the start and then every hour, and names each file."""

from mcpsight.log.prune import cutoff_for, delete, older_than
from mcpsight.settings import Settings
from mcpsight.watch.delivery import UndeliveredError
from mcpsight.watch.state import Complain
from mcpsight.wording import period

_EVERY = 3600


class Pruning:
    name = "pruning"

    def __init__(self, settings: Settings, keep: float, say: Complain) -> None:
        self._home, self._keep, self._say = settings.home, keep, say
        self._next = 0.0

    def step(self, now: float) -> bool:
        if not 0 < self._next - now <= _EVERY:
            try:
                for file in older_than(self._home, cutoff_for(self._keep, now)):
                    delete(self._home, [file])
                    self._say(f"deleted {file}, which is older than keep ({period(self._keep)}).")
            except OSError as error:
                raise UndeliveredError(f"cannot delete {error.filename}: {error.strerror}") from None
            self._next = now + _EVERY
        return False

    def finish(self) -> None:
        """It keeps no state."""
