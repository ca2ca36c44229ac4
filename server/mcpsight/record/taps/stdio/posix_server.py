"""Starts a server with all that it would have had from the client, and ends the forwarder as the server ended."""

import errno
import os
import signal
import sys
from contextlib import suppress

from mcpsight.record.taps.stdio.streams import STDERR, STDOUT, widen

assert sys.platform != "win32"

# Job control acts on the forwarder and the server alike. The rest are harmless, or about the forwarder itself.
_NOT_PASSED_ON = "KILL STOP TSTP TTIN TTOU CONT CHLD URG WINCH INFO PIPE XFSZ"
PASSED_ON = frozenset(signal.valid_signals()) - {getattr(signal, f"SIG{name}", 0) for name in _NOT_PASSED_ON.split()}
# What Python may put in LC_CTYPE when it starts in the C locale.
_COERCED_LOCALES = ("C.UTF-8", "C.utf8", "UTF-8")


class ServerProcess:
    """From here on the forwarder's signals are blocked, and wait for `signal.sigwait`."""

    def __init__(self, command: list[str], closed_streams: list[int]) -> None:
        inherited = _inherited_descriptors()
        its_in, self.stdin = os.pipe()
        (self.stdout, its_out), (self.stderr, its_err) = _channel_like(STDOUT), _channel_like(STDERR)
        widen(self.stdout)
        failure, its_failure = os.pipe()
        environment = _original_environment()
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {*PASSED_ON, signal.SIGCHLD})
        ignored = {number for number in (*PASSED_ON, signal.SIGCHLD) if signal.getsignal(number) == signal.SIG_IGN}
        # An ignored signal may be dropped before it is waited for, and an ignored SIGCHLD loses the exit status.
        for number in {*ignored, signal.SIGINT, signal.SIGCHLD}:
            signal.signal(number, lambda *_: None)
        self.pid = os.fork()
        if self.pid == 0:
            try:
                for stream, descriptor in enumerate((its_in, its_out, its_err)):
                    os.close(stream) if stream in closed_streams else os.dup2(descriptor, stream)
                _restore_signals(ignored, mask)
                _become(command, environment)
            except (OSError, ValueError) as error:
                os.write(its_failure, bytes([getattr(error, "errno", None) or errno.ENOENT]))
            finally:
                os._exit(127)
        # Whoever gave the server a descriptor may be waiting for the server to close it.
        for descriptor in (its_in, its_out, its_err, its_failure, *inherited):
            os.close(descriptor)
        with open(failure, "rb", buffering=0) as report:
            if reason := report.read(1):
                os.waitpid(self.pid, 0)
                raise OSError(reason[0], os.strerror(reason[0]))


def end_like(status: int) -> None:
    """Dies of the signal that a negative status names."""
    if status < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Ours would overwrite the server's core file.
        if -status != signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    # A container's first process cannot kill itself.
    os._exit(status if status >= 0 else 128 - status)


def _restore_signals(ignored: set[signal.Signals], mask: set[int | signal.Signals]) -> None:
    # Python ignores PIPE and XFSZ for itself, and keeps no record of how it found them.
    for number in {*ignored, signal.SIGINT, signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ}:
        signal.signal(number, signal.SIG_IGN if number in ignored else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _become(command: list[str], environment: dict[bytes, bytes]) -> None:
    try:
        os.execvpe(command[0], command, environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # A script with no #! line, which clients that use the C library's execvp run with the shell.
        os.execve("/bin/sh", ["sh", error.filename, *command[1:]], environment)


def _original_environment() -> dict[bytes, bytes]:
    environment = dict(os.environb)
    if os.environ.get("LC_CTYPE") in _COERCED_LOCALES:
        del environment[b"LC_CTYPE"]
        if (locale := _locale_at_start()) is not None:
            environment[b"LC_CTYPE"] = locale
    return environment


def _locale_at_start() -> bytes | None:
    try:
        with open("/proc/self/environ", "rb") as file:
            return dict(pair.partition(b"=")[::2] for pair in file.read().split(b"\0")).get(b"LC_CTYPE")
    except OSError:
        import psutil

        locale = os.environ["LC_CTYPE"]
        with suppress(OSError, psutil.Error):
            if (locale := psutil.Process().environ().get("LC_CTYPE")) is None:  # type: ignore[assignment]
                return None
        return os.fsencode(locale)


def _inherited_descriptors() -> list[int]:
    found = []
    with suppress(OSError):
        for descriptor in map(int, os.listdir("/dev/fd")):
            with suppress(OSError):  # One of them was the listing's own.
                found += [descriptor] * (descriptor > STDERR and os.get_inheritable(descriptor))
    return found


def _channel_like(stream: int) -> tuple[int, int]:
    """Our end and the server's: a terminal where the client gave one, else a pipe."""
    if os.isatty(stream):
        import termios

        with suppress(OSError, termios.error):
            ours, its = os.openpty()
            modes = termios.tcgetattr(its)
            modes[1] &= ~termios.OPOST  # The real terminal will do the translating.
            termios.tcsetattr(its, termios.TCSANOW, modes)
            termios.tcsetwinsize(its, termios.tcgetwinsize(stream))
            return ours, its
    return os.pipe()
