"""`with harmless:` surrounds whatever of ours runs on the traffic's own path."""

from mcpsight.record.stderr import warn


def pass_over(fault: Exception) -> None:
    """For an `except` on the path of every message, where even a `with` costs too much."""
    warn(f"could not record a message ({type(fault).__name__}). Traffic is not affected. Please report it.")


class _Harmless:
    """A class, since a generator costs more."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, fault: BaseException | None, __: object) -> bool:
        if not isinstance(fault, Exception):
            return False
        pass_over(fault)
        return True


harmless = _Harmless()
