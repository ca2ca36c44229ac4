"""The compose stack's own files. A wheel has a copy of them, and an editable install reads the checkout's."""

from pathlib import Path

_IN_A_WHEEL = Path(__file__).parent / "files"
FOLDER = _IN_A_WHEEL if _IN_A_WHEEL.is_dir() else Path(__file__).parents[3]
