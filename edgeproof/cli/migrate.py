"""`edgeproof migrate`."""

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.errors import InputError
from edgeproof.report.console import err, out


def migrate(to: str, *, json: JsonFlag = False) -> None:
    """Copy this home's whole history from SQLite to PostgreSQL, and verify the copy.

    The SQLite file is left as it is. Set EDGEPROOF_DATABASE_URL afterwards to use the copy.

    Args:
        to: An empty database, as postgresql://user@host/database. Put its password in PGPASSWORD.
    """
    from edgeproof.db import runs
    from edgeproof.db.connect import configured_url, connect, open_database, parse_url
    from edgeproof.db.transfer import transfer

    url = parse_url(to, "--to")
    if url.get_backend_name() != "postgresql":
        raise InputError("--to must name a PostgreSQL database: postgresql://user@host/database.")
    if configured_url().get_backend_name() != "sqlite":
        raise InputError(
            "The history is read from SQLite, but EDGEPROOF_DATABASE_URL already names PostgreSQL."
            " Unset it for this command."
        )
    source = connect()
    runs.find(source, None)  # an empty history is more likely the wrong home than something to move
    target = open_database(url, upgrade=True, setting="--to")
    with err.status("") as status:
        counts = transfer(source, target, lambda table: status.update(f"Copying and verifying {table}"))
    if json:
        print_json({"to": str(target), "verified": True, "runs": counts["ep_run"], "rows": counts})
        return
    out.print(
        f"{target} now holds the history of {source}.\n"
        f"Verified: all {sum(counts.values()):,} rows of {len(counts)} tables read back the same."
        f" Runs: {counts['ep_run']:,}.\n"
        "To use it, set EDGEPROOF_DATABASE_URL to that address on every machine."
    )
