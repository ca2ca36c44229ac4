"""Decides what of a peer's data may enter an event. Nothing else in mcpsight does. See docs/privacy.md.

`policy` applies the capture level. `message` keeps a word only if the `vocabulary` or its place shows it to be the
server's own, and it is none of the `echoes` of a call's values.
The modules that only a message needs load with the first one.
"""

from mcpsight.privacy.names import masked_id, masked_name, masked_product, printable, recorded_name, short_name
from mcpsight.privacy.policy import MESSAGE_LIMIT, Context, Privacy
from mcpsight.privacy.spans import MASK

__all__ = [
    "MASK",
    "MESSAGE_LIMIT",
    "Context",
    "Privacy",
    "masked_id",
    "masked_name",
    "masked_product",
    "printable",
    "recorded_name",
    "short_name",
]
