"""A request that the server is handling."""

from contextvars import ContextVar
from typing import Any

from mcpsight.record.taps.harmless import harmless
from mcpsight.record.taps.inprocess.exceptions import raised_by
from mcpsight.record.taps.inprocess.notes import Connection, Threw, new_number
from mcpsight.record.taps.inprocess.tap import Tap


class Running:
    def __init__(self, tap: Tap, connection: Connection, params: Any) -> None:
        self.tap, self.connection, self.params, self.number = tap, connection, params, new_number()

    def raised(self, error: BaseException) -> None:
        with harmless:
            self.tap.send(Threw(self.tap.number, self.number, raised_by(error)))


RUNNING: ContextVar[Running | None] = ContextVar("mcpsight_running", default=None)
