"""`wrap`, and the reference server."""

from contextlib import suppress

import click

from mcpsight.cli.listen import listen
from mcpsight.cli.options import RECORDING, Problem, load_settings, require_mcp_2, setting_options


@click.command(context_settings={"allow_interspersed_args": False}, options_metavar="[OPTIONS] --")
@click.option("--name", help="The server's name in the recordings. Default: its package, module or script.")
@setting_options(*RECORDING)
@click.argument("command", nargs=-1)
def wrap(command: tuple[str, ...], name: str | None, **flags: str | None) -> None:
    """Record a stdio server written in any language."""
    from mcpsight.record.taps.stdio.wrap import wrap as wrap_server

    if not command:
        raise Problem("name the server's command, as in: mcpsight wrap -- python server.py")
    load_settings(flags, complain=lambda _: None)  # Only a bad flag stops it. The recorder reports the rest.
    wrap_server(list(command), name, flags)


@click.command()
@click.option("--http", "address", metavar="HOST:PORT", help="Serve /mcp, /metrics and /healthz. Default: stdio.")
@click.option("--allow-host", multiple=True, metavar="NAME", help="A Host or Origin to accept besides loopback.")
@click.option("--name", help="Its name in the recordings. Default: shop.")
@setting_options("user_header", "tenant_header", *RECORDING)
@click.option("--demo", is_flag=True, help="Add tools that fail, wait and block.")
def serve(address: str | None, allow_host: tuple[str, ...], name: str | None, demo: bool, **flags: str | None) -> None:
    """Run the reference server, a small shop."""
    require_mcp_2("serve")
    load_settings(flags, complain=lambda _: None)
    listener = listen("--http", address) if address else None
    from mcpsight.shop import demo_tools, http, server

    if listener:
        http.log_as_json()
    shop = server.create(name=name, **flags)
    if demo:
        demo_tools.add_to(shop)
    with suppress(KeyboardInterrupt):
        if listener:
            server.log.info("The shop is at http://%s/mcp, and its metrics at /metrics.", address)
            http.serve(shop, listener, allow_host)
        else:
            shop.run()


COMMANDS = [wrap, serve]
