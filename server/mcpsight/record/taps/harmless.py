"""`with harmless:` surrounds whatever of ours runs on the traffic's own path."""

from mcpsight.record.stderr import warn


class _Harmless:
    """A class, since it runs several times for each message, and a generator costs more."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, fault: BaseException | None, __: object) -> bool:
        if not isinstance(fault, Exception):
            return False
        warn(f"could not record a message ({type(fault).__name__}). Traffic is not affected. Please report it.")
        return True


harmless = _Harmless()
