"""`edgeproof up`."""

from typing import Annotated

from cyclopts import Parameter, validators

from edgeproof.report.console import out

Slots = Annotated[
    int, Parameter(validator=validators.Number(gte=1), help="How many stages run here at once.")
]


def up(*, host: str = "127.0.0.1", port: int = 4200, slots: Slots = 1) -> None:
    """Start the Prefect server, its UI and a local worker, until Ctrl-C.

    It prints a link that signs your browser in. While it is running, `edgeproof up` prints a new one.
    Where PREFECT_API_URL names a server that is already running, it uses that one.

    Args:
        host: The address to listen on. Any but loopback needs PREFECT_API_AUTH_STRING.
        port: The port of the UI and the API.
    """
    from edgeproof.flows import access, server
    from edgeproof.flows import up as hub

    def print_link(url: str) -> None:
        out.print(f"To sign in, open this link. It works once: {access.sign_in_link(url)}")

    if running := server.own_url():
        out.print(f"edgeproof is already up: {running.removesuffix('/api')}")
        if server.started_url():
            server.reach(running)  # it says so if `up` was given a password that this terminal lacks
            print_link(running)
        return

    def ready(url: str, form: str, is_ours: bool) -> None:
        out.print(f"edgeproof is up: {url.removesuffix('/api')}")
        if is_ours:
            print_link(url)
        out.print(f"Start a study: {form}\nCtrl-C stops it.")

    hub.up(host, port, slots, ready)
