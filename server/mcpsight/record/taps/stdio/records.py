"""What the forwarder and its recorder say to each other.

The recorder's stdin carries records: a header, then traffic as it was read or marshalled details. On its stdout the
recorder answers each batch with a receipt.
"""

import marshal
import struct
import time

# The kind, the wall time, the monotonic time and the size of what follows.
HEADER = struct.Struct("<BddI")
FROM_CLIENT, FROM_SERVER, START, RESUME, MISSED, CLIENT_LEFT, TOLD_TO_STOP, ENDING, EXIT = range(9)
TRAFFIC = (FROM_CLIENT, FROM_SERVER)

# The lines of traffic recorded so far, the calls that are open, and the recorder's state.
RECEIPT = struct.Struct("<QQB")
WORKING, STALLED, DONE = range(3)

BEHIND_FLAG = 3
"""The recorder's end of a pipe that holds a byte for as long as the forwarder holds records that it has not sent."""


def notice(kind: int, *details: object) -> bytes:
    body = marshal.dumps(details)  # type: ignore[arg-type]
    return HEADER.pack(kind, time.time(), time.monotonic(), len(body)) + body
