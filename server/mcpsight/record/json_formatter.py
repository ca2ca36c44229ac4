"""`mcpsight.JsonFormatter`: joins a server's own log lines to the calls that mcpsight records."""

import logging
import sys
from typing import Any

from pythonjsonlogger import json


class JsonFormatter(json.JsonFormatter):
    """python-json-logger's formatter, plus the running call's `span_id`, `trace_id` and `tool_name`.

    It takes the same arguments. The call is that of the code which formats the record, so behind a `QueueHandler`,
    give this formatter to the `QueueHandler`. Outside a call of an instrumented server it adds nothing.
    """

    def add_fields(self, log_data: dict[str, Any], record: logging.LogRecord, message_dict: dict[str, Any]) -> None:
        super().add_fields(log_data, record, message_dict)
        # Loaded by `instrument()`. Without it no call can be running.
        if running := sys.modules.get("mcpsight.record.taps.inprocess.running"):
            for name, value in getattr(running, "ids_of_running_call", dict)().items():
                log_data.setdefault(name, value)
