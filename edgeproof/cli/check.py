"""`edgeproof check`."""

from dataclasses import asdict

from rich.filesize import decimal

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.report.console import out


def check(*, json: JsonFlag = False) -> int:
    """Verify every stored artifact against its hash, and mark a damaged one for recomputing."""
    from edgeproof.db import upkeep
    from edgeproof.db.connect import connect
    from edgeproof.db.store import Store

    found = upkeep.check(Store(connect()))
    if json:
        print_json(asdict(found))
    else:
        out.print(
            f"Read {found.artifacts:,} artifacts ({decimal(found.n_bytes)}). Damaged: {len(found.damaged)}."
        )
        for sha256 in found.damaged:
            out.print(f"  {sha256}")
        if found.damaged:
            out.print(
                "Run their studies again: that recomputes them. The `artifacts` view names their stages."
            )
    return 1 if found.damaged else 0
