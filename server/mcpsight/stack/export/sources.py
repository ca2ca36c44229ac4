"""The files that an export starts from."""

from pathlib import Path

from mcpsight.stack import bundled


def own(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


def of_stack(path: str) -> str:
    return (bundled.FOLDER / path).read_text(encoding="utf-8")
