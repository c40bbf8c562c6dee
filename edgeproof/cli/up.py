"""`edgeproof up`."""

from typing import Annotated

from cyclopts import Parameter, validators

from edgeproof.report.console import out

Slots = Annotated[
    int, Parameter(validator=validators.Number(gte=1), help="How many stages run here at once.")
]


def up(*, host: str = "127.0.0.1", port: int = 4200, slots: Slots = 1) -> int:
    """Start the Prefect server, its UI and a local worker, until Ctrl-C.

    Where PREFECT_API_URL names a server that is already running, it uses that one.

    Parameters
    ----------
    host
        The address to listen on. Any but loopback needs PREFECT_API_AUTH_STRING.
    port
        The port of the UI and the API.
    """
    from edgeproof.flows import server
    from edgeproof.flows import up as hub

    if running := server.own_url():
        out.print(f"edgeproof is already up: {running.removesuffix('/api')}", soft_wrap=True)
        return 0

    def ready(url: str, form: str) -> None:
        out.print(f"edgeproof is up: {url.removesuffix('/api')}\nStart a study: {form}", soft_wrap=True)
        out.print("Ctrl-C stops it.")

    hub.up(host, port, slots, ready)
    return 0
