"""How much disk a home takes."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec


class DiskUse(msgspec.Struct):
    """In bytes."""

    recordings: int
    index: int
    chain_files: int

    @property
    def total(self) -> int:
        return self.recordings + self.index + self.chain_files


def disk_use(home: Path) -> DiskUse:
    return DiskUse(*(_bytes_in(home / folder) for folder in ("logs", "index", "chains")))


def _bytes_in(folder: Path) -> int:
    total = 0
    with suppress(OSError), os.scandir(folder) as files:
        for file in files:
            with suppress(OSError):  # Pruned just now.
                total += file.stat().st_size
    return total
