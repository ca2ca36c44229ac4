"""The one hash function behind every id and fingerprint."""

from _blake2 import blake2b  # What hashlib offers under that name, without the 4 MB of OpenSSL that it loads.


def digest(data: bytes | str, size: int = 8, key: bytes = b"") -> str:
    """`size` bytes, in hex."""
    return blake2b(data.encode() if isinstance(data, str) else data, digest_size=size, key=key).hexdigest()


def hashed_user(key: bytes, name: str) -> str:
    """What is stored for a user whom mcpsight identified by itself."""
    return "u-" + digest(b"user\0" + name.encode(errors="surrogatepass"), 6, key)
