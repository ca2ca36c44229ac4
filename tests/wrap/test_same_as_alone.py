"""Each way of starting and stopping a server has the same outcome with `wrap` as without."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from signal import SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSEGV, SIGTERM, SIGUSR1

import psutil
import pytest

from programs import MCPSIGHT, until
from wrapping import is_gone

fcntl = pytest.importorskip("fcntl")
termios = pytest.importorskip("termios")
pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc"), pytest.mark.slow, pytest.mark.posix]
SUBJECT = str(Path(__file__).with_name("subject.py"))


def ordinary_signals():
    """A test run in the background inherits INT and QUIT as ignored."""
    for number in (SIGINT, SIGQUIT, SIGHUP):
        signal.signal(number, signal.SIG_DFL)


class Client:
    """Starts every server in a session of its own, so a signal to the group reaches nothing else."""

    def __init__(self, prefix, folder, stack):
        self.prefix, self.folder, self.stack = prefix, folder, stack
        self.diary_file = folder / "diary"
        self.ours = []

    def start(self, *command, prepare=lambda: None, **options):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        self.process = subprocess.Popen(
            [*self.prefix, *(command or [sys.executable, "-S", SUBJECT, self.diary_file])],
            cwd=self.folder,
            start_new_session=True,
            preexec_fn=lambda: (ordinary_signals(), prepare()),
            **pipes | options,
        )
        self.stack.enter_context(self.process)
        self.stack.callback(self.process.kill)
        self.stack.callback(self.release_jobs)
        if not command:
            self.server_pid = self.ask("os.getpid()")
            self.ours = [process.pid for process in self.tree() if process.pid != self.server_pid]
        return self.process

    def output_of(self, *command, **options):
        process = self.start(*command, **options)
        return *process.communicate(timeout=60), process.returncode

    def tell(self, code):
        os.write(self.process.stdin.fileno(), code.encode() + b"\n")

    def ask(self, code):
        self.tell(code)
        return json.loads(self.process.stdout.readline())

    def tree(self):
        top = psutil.Process(self.process.pid)
        return [top, *top.children(recursive=True)]

    def diary(self):
        return self.diary_file.read_text().splitlines()

    def release_jobs(self):
        (self.folder / "diary.go").touch()

    def outcome(self):
        status = self.process.wait(60)
        until(lambda: is_gone(self.server_pid))
        return status, self.diary()

    def open_terminal(self):
        keyboard, terminal = os.openpty()
        for descriptor in (keyboard, terminal):
            self.stack.callback(os.close, descriptor)
        return keyboard, terminal

    def start_in_terminal(self):
        self.keyboard, terminal = self.open_terminal()
        self.start(prepare=lambda: fcntl.ioctl(terminal, termios.TIOCSCTTY, 0))


def to_process(client, number):
    client.process.send_signal(number)


def to_group(client, number):
    os.killpg(client.process.pid, number)


def down_the_tree(client, number):
    for process in client.tree():
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def up_the_tree(client, number):
    for process in reversed(client.tree()):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def by_ctrl_c(client, _):
    os.write(client.keyboard, b"\x03")


def hears(client, send, *numbers):
    client.start_in_terminal()
    client.ask(f"listen(*{[number.name for number in numbers]})")
    for count, number in enumerate(numbers, start=1):
        send(client, number)
        until(lambda count=count: len(client.diary()) >= count)
        time.sleep(0.4)  # Time for a second delivery to show.
    client.process.stdin.close()
    return client.outcome()


def dies_of(client, send, number):
    client.start()
    client.ask("exec('at_end_of_input = \"time.sleep(60)\"', globals())")
    send(client, number)
    return client.outcome()


def is_signalled_and_left_at_once(client):
    client.start()
    client.process.terminate()
    client.process.stdin.close()
    return client.outcome()


def saves_after_term(client):
    client.start()
    client.ask("save_on('SIGTERM', 3)")
    client.process.terminate()
    return client.outcome()


def saves_after_its_input_ends(client):
    client.start()
    client.ask("exec('at_end_of_input = \"save(7)\"', globals())")
    client.process.stdin.close()
    return client.outcome()


def ignores_all_but_kill(client):
    client.start()
    client.ask("listen('SIGTERM') or exec('at_end_of_input = \"time.sleep(60)\"', globals())")
    client.process.stdin.close()
    until(client.diary)
    client.process.terminate()
    until(lambda: len(client.diary()) == 2)
    client.process.kill()
    return client.outcome()


def ends_by_itself(client, code):
    client.start()
    client.tell(code)
    return client.outcome()


def has_a_job(client, stop, options=""):
    client.start()
    job = client.ask(f"start_job({options})")
    stop(client)
    client.process.wait(60)
    until(lambda: all(is_gone(pid) or psutil.Process(pid).name() == "cat" for pid in client.ours))
    client.release_jobs()
    until(lambda: is_gone(job))
    return "job done" in client.diary(), client.process.stderr.read()


def asks_for_a_password(client):
    client.start_in_terminal()
    os.write(client.keyboard, b"sesame\n")
    return client.ask("open('/dev/tty').readline()")


def has_a_terminal_for_stderr(client):
    screen, terminal = client.open_terminal()
    client.start(stderr=terminal)
    return client.ask("[os.isatty(2), os.write(2, b'hi\\n')]"), os.read(screen, 2)


def closes_its_output(client):
    client.start()
    client.tell("os.close(1) or time.sleep(60)")
    return client.process.stdout.read(), client.process.poll()


def closes_its_input(client):
    client.start()
    client.ask("os.close(0) or say('closed') or time.sleep(60)")

    def is_refused():
        with suppress(BrokenPipeError):
            return client.tell("1")
        return True

    return until(is_refused)


def is_no_longer_read(client):
    process = client.start("yes")
    process.stdout.close()
    return process.wait(60)


def is_given_a_descriptor(client):
    ours, its = os.pipe()
    client.start(pass_fds=[its])
    os.close(its)
    client.ask(f"os.write({its}, b'ready') and os.close({its})")
    with open(ours, "rb") as pipe:
        return pipe.read()


def lists_its_descriptors(client, closed=None):
    script = "for n in 0 1 2 3 4 5 6 7 8 9; do [ -e /proc/$$/fd/$n ] && open=$open$n; done; echo $open >open"
    client.output_of("sh", "-c", script, prepare=lambda: closed is None or os.close(closed))
    return (client.folder / "open").read_text().strip()


def shows_its_signals(client, ignored=(), blocked=()):
    def prepare():
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
        for number in ignored:
            signal.signal(number, signal.SIG_IGN)

    masks = client.output_of("grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status", prepare=prepare)[0].split()[1::2]
    return [[number for number in range(1, 32) if int(mask, 16) >> (number - 1) & 1] for mask in masks]


def shows_its_environment(client, **variables):
    variables["HOME"] = ""
    prefix = client.prefix
    client.prefix = prefix and [*prefix[:-1], "--home", str(client.folder), "--"]
    listing = client.output_of("/usr/bin/env", "-0", env=variables)[0]
    return dict(os.fsdecode(pair).split("=", 1) for pair in listing.split(b"\0")[:-1]) == variables


def shows_its_arguments(client, *arguments):
    return client.output_of("printf", "[%s]", *arguments)[0]


def is_a_launcher_that_exits(client):
    process = client.start("sh", "-c", "exec 3<&0; cat <&3 &")
    return process.wait(60), process.communicate(b"still served", timeout=60)[0]


def close_input(client):
    client.process.stdin.close()


TERM_ONCE = (0, ["SIGTERM", "end of input"])
LIVES_ON, DIES_TOO = (True, b"working\n"), (False, b"")
# The way, its arguments, and the outcome.
WAYS = {
    "TERM": (hears, [to_process, SIGTERM], TERM_ONCE),
    "TERM to the group": (hears, [to_group, SIGTERM], TERM_ONCE),
    "TERM down the tree": (hears, [down_the_tree, SIGTERM], TERM_ONCE),
    "TERM up the tree": (hears, [up_the_tree, SIGTERM], TERM_ONCE),
    "Ctrl-C twice": (hears, [by_ctrl_c, SIGINT, SIGINT], (0, ["SIGINT", "SIGINT", "end of input"])),
    "other signals": (
        hears,
        [to_process, SIGHUP, SIGUSR1, SIGALRM],
        (0, ["SIGHUP", "SIGUSR1", "SIGALRM", "end of input"]),
    ),
    "other signals to the group": (hears, [to_group, SIGQUIT, SIGUSR1], (0, ["SIGQUIT", "SIGUSR1", "end of input"])),
    "unhandled TERM": (dies_of, [to_process, SIGTERM], (-SIGTERM, [])),
    "unhandled HUP to the group": (dies_of, [to_group, SIGHUP], (-SIGHUP, [])),
    "KILL": (dies_of, [to_process, SIGKILL], (-SIGKILL, [])),
    "KILL to the group": (dies_of, [to_group, SIGKILL], (-SIGKILL, [])),
    "TERM, then the end of input": (is_signalled_and_left_at_once, [], (-SIGTERM, [])),
    "a slow save after TERM": (saves_after_term, [], (5, ["saved"])),
    "a slow save after the end of input": (saves_after_its_input_ends, [], (5, ["end of input", "saved"])),
    "the end of input, TERM, KILL": (ignores_all_but_kill, [], (-SIGKILL, ["end of input", "SIGTERM"])),
    "exit 143": (ends_by_itself, ["os._exit(143)"], (143, [])),
    "a segfault": (ends_by_itself, ["signal.raise_signal(11)"], (-SIGSEGV, [])),
    "out of memory": (ends_by_itself, ["signal.raise_signal(9)"], (-SIGKILL, [])),
    "a job, and the end of input": (has_a_job, [close_input], LIVES_ON),
    "a job, and TERM": (has_a_job, [lambda client: to_process(client, SIGTERM)], LIVES_ON),
    "a job, and KILL": (has_a_job, [lambda client: to_process(client, SIGKILL)], LIVES_ON),
    "a job, and TERM to the group": (has_a_job, [lambda client: to_group(client, SIGTERM)], DIES_TOO),
    "a daemon, and TERM to the group": (
        has_a_job,
        [lambda client: to_group(client, SIGTERM), "start_new_session=True"],
        LIVES_ON,
    ),
    "a launcher that exits": (is_a_launcher_that_exits, [], (0, b"still served")),
    "/dev/tty": (asks_for_a_password, [], "sesame\n"),
    "stderr on a terminal": (has_a_terminal_for_stderr, [], ([True, 3], b"hi")),
    "it closes its output": (closes_its_output, [], (b"", None)),
    "it closes its input": (closes_its_input, [], True),
    "the client closes its output": (is_no_longer_read, [], -signal.SIGPIPE),
    "an inherited descriptor": (is_given_a_descriptor, [], b"ready"),
    "no descriptor of ours": (lists_its_descriptors, [], "012"),
    "no stdin": (lists_its_descriptors, [0], "12"),
    "no stdout": (lists_its_descriptors, [1], "02"),
    "no stderr": (lists_its_descriptors, [2], "01"),
    "plain signals": (shows_its_signals, [], [[], []]),
    "ignored and blocked signals": (shows_its_signals, [[1, 2, 17], [10, 15]], [[10, 15], [1, 2, 17]]),
    "an empty environment": (shows_its_environment, [], True),
    "the C locale": (lambda client: shows_its_environment(client, LC_CTYPE="C", LANG="C"), [], True),
    "a UTF-8 locale": (lambda client: shows_its_environment(client, LC_CTYPE="C.UTF-8"), [], True),
    "odd variables": (
        lambda client: shows_its_environment(client, **{"a.b": "\udcff=\n", "PYTHONPATH": "/"}),
        [],
        True,
    ),
    "odd arguments": (shows_its_arguments, ["", "--", "a b", b"\xff", "--name"], b"[][--][a b][\xff][--name]"),
}


@pytest.mark.parametrize("name", WAYS)
def test_a_wrapped_server_fares_as_it_does_alone(name, tmp_path):
    way, arguments, expected = WAYS[name]

    def run(prefix):
        (folder := tmp_path / ("wrapped" if prefix else "alone")).mkdir()
        with ExitStack() as stack:
            client = Client(prefix, folder, stack)
            outcome = way(client, *arguments)
        until(lambda: all(map(is_gone, client.ours)))
        return outcome

    assert [run([]), run([MCPSIGHT, "wrap", "--"])] == [expected, expected]
