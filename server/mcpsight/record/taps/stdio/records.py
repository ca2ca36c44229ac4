"""What the forwarder and its recorder say to each other.

The recorder's stdin carries records: a header, then traffic as it was read or marshalled details. On its stdout the
recorder answers each batch with a receipt.
"""

import struct

# The kind, the wall time, the monotonic time and the body. A header has the body's size in its place.
Record = tuple[int, float, float, bytes]
HEADER = struct.Struct("<BddI")
FROM_CLIENT, FROM_SERVER, START, RESUME, MISSED, CLIENT_LEFT, TOLD_TO_STOP, ENDING, EXIT, SERVER_LOG = range(10)
TRAFFIC = (FROM_CLIENT, FROM_SERVER)

# The lines of traffic recorded so far, the calls that are open, the recorder's state, and the size of a note that may
# follow. The forwarder keeps the latest note unread, for a replacement.
RECEIPT = struct.Struct("<QQBI")
WORKING, STALLED, DONE = range(3)

BEHIND_FLAG = 3
"""The recorder's end of a pipe that holds a byte for as long as the forwarder holds records that it has not sent."""


def lines_in(traffic: bytes) -> int:
    # `find` is many times quicker than `count`, and most chunks have one line end, at the end, or none.
    first = traffic.find(b"\n")
    return 0 if first < 0 else traffic.count(b"\n", first)
