"""`edgeproof gc`."""

from rich.filesize import decimal

from edgeproof.cli.output import JsonFlag, out, print_json
from edgeproof.errors import InputError


def gc(*, keep: int | None = None, delete: bool = False, json: JsonFlag = False) -> int:
    """Free the artifacts that no kept run needs. Without --delete, it is a dry run.

    Every run's metrics, predictions and verdict stay. It is safe beside a running study.

    Parameters
    ----------
    keep
        Keep models, engines and packs for only this many of each study's newest runs, and for its newest
        complete run. Without it, every run is kept, and only the leavings of dead attempts go.
    delete
        Really free them.
    """
    from edgeproof.db import stages, upkeep
    from edgeproof.db.connect import connect
    from edgeproof.db.store import Store
    from edgeproof.tasks import kept_for_history

    if keep is not None and not 1 <= keep <= stages.MAX_ID:
        raise InputError(f"--keep is {keep}. Write how many runs of each study to keep: 1 or more.")
    blobs = list((upkeep.free if delete else upkeep.unneeded)(Store(connect()), keep, kept_for_history()))
    size = sum(blob.n_bytes for blob in blobs)
    if json:
        print_json({"deleted": delete, "artifacts": len(blobs), "n_bytes": size})
    elif delete:
        out.print(f"Freed {len(blobs):,} artifacts ({decimal(size)}).")
    else:
        out.print(f"Would free {len(blobs):,} artifacts ({decimal(size)}). Add --delete to do it.")
    return 0
