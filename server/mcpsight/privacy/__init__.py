"""Decides what of a peer's data may enter an event. Nothing else in mcpsight does. See docs/privacy.md.

`policy` applies the capture level. A message loses its `secrets`, the `places` where data stands, and the `echoes` of
what `memory` holds, and keeps the server's `vocabulary`. The modules that only a message needs load with the first one.
"""

from mcpsight.privacy.memory import Memory
from mcpsight.privacy.names import masked_id, masked_name, masked_product, printable, recorded_name, short_name
from mcpsight.privacy.policy import MESSAGE_LIMIT, Context, Privacy
from mcpsight.privacy.spans import MASK

__all__ = [
    "MASK",
    "MESSAGE_LIMIT",
    "Context",
    "Memory",
    "Privacy",
    "masked_id",
    "masked_name",
    "masked_product",
    "printable",
    "recorded_name",
    "short_name",
]
