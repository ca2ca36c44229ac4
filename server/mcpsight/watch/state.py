"""What a sink of `watch` remembers across restarts, in one file of its own."""

from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from mcpsight.log.home import replace

Value = TypeVar("Value")
Complain = Callable[[str], None]


class StateFile(Generic[Value]):
    def __init__(self, home: Path, name: str, first: Value, complain: Complain) -> None:
        """`first` is the value at a first start."""
        self._home, self._name, self._complain = home, f"watch/{name}.json", complain
        self._written = b""
        self.value = first
        try:
            self.value = msgspec.json.decode((home / self._name).read_bytes(), type=type(first))
        except FileNotFoundError:
            pass
        except (OSError, ValueError):
            complain(f"{home / self._name} cannot be read, so that part starts afresh.")

    def save(self) -> None:
        content = msgspec.json.encode(self.value)
        try:
            if content != self._written:
                replace(self._home, self._name, content)
                self._written = content
        except OSError as error:
            self._complain(f"cannot write to {self._home / 'watch'}: {error.strerror}. A restart would repeat work.")
