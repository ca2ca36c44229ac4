"""The audit as a long-running service, on the central machine or on a further host."""

import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from mcpsight.backends.api import Service, ServiceError
from mcpsight.backends.loki import Loki
from mcpsight.log.files import ReadError
from mcpsight.privacy import printable
from mcpsight.stack.audit.auditor import Auditor
from mcpsight.stack.audit.central import Central, HostLedger
from mcpsight.stack.audit.heartbeat import ShipperHeartbeat
from mcpsight.stack.audit.ledger import LOCAL_HOST
from mcpsight.stack.audit.remote import AuditServer, RemoteLedger
from mcpsight.stack.prometheus import Prometheus
from mcpsight.stack.rollups import Rollups

# Compose stops Promtail next, which must first have read the last heartbeat.
_FLUSH_SECONDS = 2


class Shipper(NamedTuple):
    """This machine's side of the pipeline."""

    logs: Path
    promtail: Service
    every: float
    """The seconds between two rounds of the audit."""


def run_central(shipper: Shipper, loki: Loki, prometheus: Prometheus, address: tuple[str, int]) -> None:
    central = Central(loki)
    rollups = Rollups(loki, prometheus)

    def roll_up() -> None:
        if rollups.update(central.take_compared_hours()):
            central.rolled_up_at = time.time()

    threading.Thread(target=AuditServer(address, central).serve_forever, daemon=True).start()
    _repeat(roll_up, shipper.every)
    run(shipper, LOCAL_HOST, HostLedger(central, LOCAL_HOST))


def run(shipper: Shipper, host: str, ledger: HostLedger | RemoteLedger) -> None:
    """Returns at SIGTERM or Ctrl-C."""
    heartbeat = ShipperHeartbeat(shipper.logs, host, interval=shipper.every / 2)
    auditor = Auditor(shipper.logs, ledger, shipper.promtail, heartbeat, _say)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    _repeat(lambda: ledger.report(*auditor.round()), shipper.every)
    try:
        while True:
            _attempt(heartbeat.beat)
            time.sleep(heartbeat.interval)
    except KeyboardInterrupt:
        heartbeat.beat("stopped")
        time.sleep(_FLUSH_SECONDS)


def _repeat(task: Callable[[], None], pause: float) -> None:
    def for_ever() -> None:
        while True:
            # A failure is tried again sooner: at a start, Loki needs a moment.
            time.sleep(pause if _attempt(task) else pause / 4)

    threading.Thread(target=for_ever, daemon=True).start()


def _attempt(task: Callable[[], None]) -> bool:
    try:
        task()
    except (ServiceError, ReadError, OSError) as error:
        _say(str(error))
    except Exception:  # A thread that ended would leave a service that looks healthy and does nothing.
        _say("This is a bug in mcpsight. Please report it. " + traceback.format_exc())
    else:
        return True
    return False


def _say(text: str) -> None:
    sys.stderr.write(printable(text) + "\n")
