"""Deletes what is older than `keep`, at the start and then every hour."""

from mcpsight.log.prune import cutoff_for, delete, older_than
from mcpsight.settings import Settings
from mcpsight.watch.delivery import UndeliveredError

_EVERY = 3600


class Pruning:
    name = "pruning"

    def __init__(self, settings: Settings, keep: float) -> None:
        self._home, self._keep = settings.home, keep
        self._next = 0.0

    def step(self, now: float) -> bool:
        if not 0 < self._next - now <= _EVERY:
            try:
                delete(self._home, older_than(self._home, cutoff_for(self._keep, now)))
            except OSError as error:
                raise UndeliveredError(f"cannot delete {error.filename}: {error.strerror}") from None
            self._next = now + _EVERY
        return False

    def finish(self) -> None:
        """It keeps no state."""
