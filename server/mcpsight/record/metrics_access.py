"""Who may read `/metrics`, which shows tool names and counts and asks for no credentials."""

from collections.abc import Iterable
from ipaddress import IPv6Address, ip_address, ip_network

from mcpsight.settings import Settings

REFUSAL = "Metrics are served only to direct requests from a loopback or private address. See metrics_public.\n"

# Not `is_private`, which differs between Pythons. Tailscale and some Kubernetes clusters use 100.64.0.0/10.
_PRIVATE_NETWORKS = [
    ip_network(network)
    for network in (
        *("127.0.0.0/8", "10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10", "169.254.0.0/16"),
        *("::1/128", "fc00::/7", "fe80::/10"),
    )
]
# A reverse proxy connects from a private address on anybody's behalf, and adds one of these.
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-original-forwarded-", "x-real-ip", "via", "x-envoy-external-address")
_CLIENT_ADDRESS_HEADERS = ("client-ip", "connecting-ip")


def may_read_metrics(settings: Settings, address: str | None, header_names: Iterable[str]) -> bool:
    """`address` is the peer's, or None on a Unix socket."""
    if settings.metrics_public:
        return True
    names = map(str.lower, header_names)
    is_forwarded = any(name.startswith(_PROXY_HEADERS) or name.endswith(_CLIENT_ADDRESS_HEADERS) for name in names)
    return not is_forwarded and _is_private(address)


def _is_private(address: str | None) -> bool:
    try:
        peer = ip_address(address or "")
    except ValueError:  # A Unix socket, or a test client that calls the app in its own process.
        return True
    if isinstance(peer, IPv6Address) and peer.ipv4_mapped:
        peer = peer.ipv4_mapped
    return any(peer in network for network in _PRIVATE_NETWORKS)
