"""The socket behind a HOST:PORT flag."""

import socket

from mcpsight.cli.options import Problem


def listen(flag: str, address: str) -> socket.socket:
    """Binds at once, so that a port in use is one clear message and not a web server's traceback."""
    host, _, port = address.rpartition(":")
    if not (port.isdecimal() and 0 < int(port) < 65536 and host):
        raise Problem(f"{flag} must be HOST:PORT, such as 127.0.0.1:8000.")
    try:
        return listening_socket(host, int(port))
    except OSError as error:
        raise Problem(f"cannot listen on {address}: {error.strerror}. Choose another with {flag}.") from None


def listening_socket(host: str, port: int) -> socket.socket:
    """Port 0 takes any free one."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server((host.strip("[]"), port), family=family, backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)  # Connections inherit it.
    return listener
