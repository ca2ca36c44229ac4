"""Who is talking, in which revision: from the handshake, or from 2026-07-28 on from each message."""

from typing import NamedTuple

from mcpsight.privacy import masked_id, masked_product
from mcpsight.record.protocol.messages import Json, object_at

REPLAY_KEY = "mcpsight/replay"
"""In the `_meta` of a call that `mcpsight replay` sends."""
PROBE_CLIENT = "mcpsight-probe"
"""The name in the `clientInfo` and the User-Agent of `watch`'s probe."""

_META = "io.modelcontextprotocol/"
_CLIENT_INFO = _META + "clientInfo"
_PROTOCOL = _META + "protocolVersion"
_FIRST_WITHOUT_HANDSHAKE = "2026-07-28"
_CONVERSATION_KEYS = frozenset({"x-codex-turn-metadata", "vscode.conversationId", "openai/session"})


def client_info(params: Json) -> Json:
    return object_at(params, "_meta", _CLIENT_INFO) or object_at(params, "clientInfo")


def conversation_key(params: Json) -> object:
    """What some clients send to say which chat a request belongs to."""
    meta = object_at(params, "_meta")
    if _CONVERSATION_KEYS.isdisjoint(meta):
        return None
    codex = object_at(meta, "x-codex-turn-metadata")
    return (
        codex.get("thread_id")
        or codex.get("session_id")
        or meta.get("vscode.conversationId")
        or meta.get("openai/session")
    )


def client_call_id(meta: Json) -> str | None:
    """The id under which Claude Code or Codex has this call in its own transcript."""
    found = meta.get("claudecode/toolUseId") or meta.get("callId")
    if found is None and "_codex_apps" in meta:
        found = object_at(meta, "_codex_apps").get("call_id")
    return None if found is None else masked_id(found)


def is_without_handshake(revision: object) -> bool:
    return isinstance(revision, str) and revision >= _FIRST_WITHOUT_HANDSHAKE


def revision_of(params: Json) -> object:
    return object_at(params, "_meta").get(_PROTOCOL)


class Peers(NamedTuple):
    client: str | None = None
    client_version: str | None = None
    server_version: str | None = None
    protocol: str | None = None


class Identity:
    def __init__(self) -> None:
        self.peers = Peers()
        self._last_seen: tuple[object, ...] = ()
        self._capabilities: Json | None = None

    @property
    def is_known(self) -> bool:
        return any(self.peers)

    @property
    def has_handshake(self) -> bool:
        return not is_without_handshake(self.peers.protocol)

    def client_of(self, params: Json, meta: Json) -> str | None:
        """A request may name its own client, before any reply has confirmed the handshake."""
        info = meta.get(_CLIENT_INFO) or params.get("clientInfo")
        return (masked_product(info.get("name")) if type(info) is dict else None) or self.peers.client

    def learn(self, method: str, params: Json, meta: Json, result: Json) -> bool:
        """Takes a request that was answered, so a refused `server/discover` teaches nothing. True on a change."""
        if method in ("initialize", "server/discover"):
            self._capabilities = object_at(result, "capabilities")
        else:
            # Without a handshake, each message repeats the same.
            seen = meta.get(_PROTOCOL), meta.get(_CLIENT_INFO), result.get("_meta")
            if seen == self._last_seen:
                return False
            self._last_seen = seen
        if method == "initialize":
            protocol, server = result.get("protocolVersion"), object_at(result, "serverInfo")
        elif protocol := revision_of(params):
            server = object_at(result, "_meta", _META + "serverInfo")
        else:
            return False
        client = client_info(params)
        now, before = (client.get("name"), client.get("version"), server.get("version"), protocol), self.peers
        self.peers = Peers(*(masked_product(new) or old for new, old in zip(now, before, strict=True)))
        return self.peers != before

    def promises_no_changes(self, feature: str) -> bool:
        return self._capabilities is not None and not object_at(self._capabilities, feature).get("listChanged")
