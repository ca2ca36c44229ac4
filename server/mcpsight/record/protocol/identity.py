"""Who is talking, in which revision: from the handshake, or from 2026-07-28 on from each message."""

from mcpsight.privacy import short_name
from mcpsight.record.protocol.messages import Json, object_at

_META = "io.modelcontextprotocol/"
_FIRST_WITHOUT_HANDSHAKE = "2026-07-28"


def client_info(params: Json) -> Json:
    return object_at(params, "_meta", _META + "clientInfo") or object_at(params, "clientInfo")


def conversation_key(params: Json) -> object:
    """What some clients send to say which chat a request belongs to."""
    meta = object_at(params, "_meta")
    codex = object_at(meta, "x-codex-turn-metadata")
    return (
        codex.get("thread_id")
        or codex.get("session_id")
        or meta.get("vscode.conversationId")
        or meta.get("openai/session")
    )


def is_without_handshake(revision: object) -> bool:
    return isinstance(revision, str) and revision >= _FIRST_WITHOUT_HANDSHAKE


def revision_of(params: Json) -> object:
    return object_at(params, "_meta").get(_META + "protocolVersion")


class Identity:
    def __init__(self) -> None:
        self.fields: dict[str, str] = {}
        self._capabilities: Json | None = None

    @property
    def has_handshake(self) -> bool:
        return not is_without_handshake(self.fields.get("protocol"))

    def learn(self, method: str, params: Json, result: Json) -> bool:
        """Takes a request that was answered, so a refused `server/discover` teaches nothing. True on news."""
        if method in ("initialize", "server/discover"):
            self._capabilities = object_at(result, "capabilities")
        if method == "initialize":
            protocol, server = result.get("protocolVersion"), object_at(result, "serverInfo")
        elif protocol := revision_of(params):
            server = object_at(result, "_meta", _META + "serverInfo")
        else:
            return False
        client = client_info(params)
        told = {
            "client": client.get("name"),
            "client_version": client.get("version"),
            "server_version": server.get("version"),
            "protocol": protocol,
        }
        before = self.fields
        self.fields = before | {field: text for field, value in told.items() if (text := short_name(value))}
        return self.fields != before

    def promises_no_changes(self, feature: str) -> bool:
        return self._capabilities is not None and not object_at(self._capabilities, feature).get("listChanged")
