"""`edgeproof worker`."""

from typing import Any

from edgeproof.cli.up import Slots
from edgeproof.errors import InputError
from edgeproof.report.console import out


def worker(*, pool: str, slots: Slots = 1) -> None:
    """Run one pool's stages on this machine, until Ctrl-C.

    It needs two addresses: PREFECT_API_URL, and a PostgreSQL in EDGEPROOF_DATABASE_URL.

    Args:
        pool: The name that studies give as `pool`, such as jetson.
    """
    from edgeproof.db.connect import configured_url, connect
    from edgeproof.flows import server
    from edgeproof.study.section import pool_name

    try:
        pool_name(pool)
    except ValueError as error:
        raise InputError(f"--pool: {error}") from None
    if configured_url().get_backend_name() == "sqlite":
        raise InputError(
            "A worker shares its database with other machines, and a SQLite file cannot be shared safely. Set"
            " EDGEPROOF_DATABASE_URL to postgresql://user:password@host/database, here and on the others."
            " On a single machine, `edgeproof up` works with SQLite."
        )
    db = connect(upgrade=False)

    def ready(facts: dict[str, Any]) -> None:
        devices = "; ".join(f"{runtime} on {device['name']}" for runtime, device in facts["devices"].items())
        out.print(f'The worker of pool "{pool}" is ready, with {devices or "no runtime"}.')

    with server.session(server.required_url(), quiet=False):
        from edgeproof.flows.worker import serve

        serve(db, pool, slots, ready)
