"""`proxy`."""

import ipaddress
import shlex
from contextlib import suppress

import click

from mcpsight.cli.listen import listen
from mcpsight.cli.options import RECORDING, Problem, load_settings, setting_options

_ADDRESS = "127.0.0.1:8788"


@click.command()
@click.option("--target", "url", metavar="URL", help="The server's URL, such as http://127.0.0.1:8000/mcp. Required.")
@click.option("--listen", "address", default=_ADDRESS, metavar="HOST:PORT", help=f"Default: {_ADDRESS}.")
@click.option("--name", help="The server's name in the recordings. Default: the target's host and port.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A Host or Origin to accept besides loopback.")
@setting_options("user_header", "tenant_header", "metrics_public", *RECORDING)
def proxy(url: str | None, address: str, name: str | None, allow_host: tuple[str, ...], **flags: str | None) -> None:
    """Record an HTTP server, with no change to it.

    The client uses the target's path on the listen address. Prometheus metrics are at /metrics.
    """
    from mcpsight.record.taps.http.guard import host_name
    from mcpsight.record.taps.http.serve import serve
    from mcpsight.record.taps.http.target import ProxyTarget
    from mcpsight.record.taps.http.upstream import gateway_for

    try:
        target = ProxyTarget(url or "")
    except ValueError as expected:
        raise Problem(f"--target must be {expected}.") from None
    try:
        gateway = gateway_for(target)
    except ValueError:
        variable = f"{target.url.scheme.upper()}_PROXY"
        raise Problem(
            f"{variable} must be an http:// or https:// URL. Correct it, or list the host in NO_PROXY."
        ) from None
    allowed = [host_name(host) or "" for host in allow_host]
    if not all(allowed):
        raise Problem("--allow-host must be a host's name alone, such as mcp.example.com.")
    chosen = load_settings(flags)
    with listen("--listen", address) as listener, suppress(KeyboardInterrupt):
        bound, port = listener.getsockname()[:2]
        if target.is_at(bound, port):
            raise Problem("--target is the proxy's own address. Give it the server's URL, or choose another --listen.")
        interface = ipaddress.ip_address(bound)
        if interface.is_unspecified:
            address = f"{'127.0.0.1' if interface.version == 4 else '[::1]'}:{port}"
        path = target.harmless_path
        where = f"http://{address}{path}" if path else f"http://{address}, with the target's path"
        through = f", reached through {gateway.address}," if gateway else ""
        place = f"in {chosen.logs}" if chosen.output == "file" else f"to {chosen.output}"
        place = "nowhere (output is none)" if chosen.output == "none" else place
        click.echo(f"Recording {target.address}{through} {place}.\nPoint the client at {where}", err=True)
        home = f" --home {shlex.quote(flags['home'])}" if flags["home"] else ""
        if chosen.output == "file":
            click.echo(f"Then see its calls with: mcpsight report{home}", err=True)
        if not interface.is_loopback:
            click.echo(
                "Other machines can reach the server through this address, with any credentials in --target.", err=True
            )
        serve(target, gateway, listener, name, [*allowed, host_name(address) or bound], chosen)


COMMANDS: list[click.Command] = [proxy]
