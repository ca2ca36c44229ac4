"""How a proxy tells an instrumented server that a request is being recorded already, in the same place.

The proxy signs its name in `Via` with the home's key, so no client can keep its own calls out of the record.
"""

import hmac
import os
import re

from mcpsight.hashing import digest
from mcpsight.record.recorder import hash_key_for
from mcpsight.settings import Settings

_NAME = re.compile(rb"mcpsight-([0-9a-f]{8})([0-9a-f]{16})")


class Via:
    def __init__(self, settings: Settings) -> None:
        self._key = hash_key_for(settings) + settings.output.encode()
        nonce = os.urandom(4).hex().encode()
        self.name = f"mcpsight-{(nonce + self._signature(nonce)).decode()}"

    def names_our_proxy(self, header: bytes) -> bool:
        return any(hmac.compare_digest(self._signature(nonce), given) for nonce, given in _NAME.findall(header))

    def _signature(self, nonce: bytes) -> bytes:
        return digest(b"via " + nonce, key=self._key).encode()
