"""`edgeproof gc`."""

from pathlib import Path

from rich.filesize import decimal

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.errors import InputError
from edgeproof.report.console import out


def gc(
    *,
    keep: int | None = None,
    abandon: list[str] | None = None,
    caches: bool = False,
    delete: bool = False,
    json: JsonFlag = False,
) -> None:
    """Free the artifacts that no kept run needs. Without --delete, it is a dry run.

    Every run's metrics, predictions and verdict stay. So do the files of every release. It is safe beside a
    running study, and on a full disk.

    Args:
        keep: Keep models, engines and packs for only this many of each study's newest runs, and for its
            newest complete run. Without it, every run is kept, and only what dead attempts left behind is
            freed.
        abandon: A study whose files are no longer wanted, not even those of its last run. It empties the
            caches too.
        caches: Also empty this machine's caches, unpacked datasets among them. On a full disk that is always
            done.
        delete: Really free them.
    """
    from edgeproof.db import disk, runs, stages, upkeep
    from edgeproof.db.connect import connect
    from edgeproof.db.store import Store
    from edgeproof.system import settings
    from edgeproof.tasks import KINDS, stage_kind

    if keep is not None and not 1 <= keep <= stages.MAX_ID:
        raise InputError(
            f"--keep is {keep}. Write how many runs of each study to keep: 1 or more."
            " To keep no run of one study, use --abandon STUDY."
        )
    cached = disk.idle_cache_files() | disk.idle_dataset_caches()
    is_full = disk.is_nearly_full(settings.home())
    if delete:
        _make_room(list(cached) if is_full else [])
    db = connect()
    for name in abandon or []:
        if name not in (known := runs.studies(db)):
            raise InputError(
                f'There is no study "{name}". The studies are: {", ".join(known) or "none yet"}.'
            )
    action = upkeep.free if delete else upkeep.unneeded
    history = [kind for kind in KINDS if stage_kind(kind).kept_for_history]
    blobs = list(action(Store(db), keep, history, abandon or []))
    with_caches = caches or is_full or bool(abandon)
    for path in cached if delete and with_caches else ():
        disk.remove_cached(path)

    size, cache_size = sum(blob.n_bytes for blob in blobs), sum(cached.values())
    if json:
        totals = {"deleted": delete, "artifacts": len(blobs), "n_bytes": size}
        print_json(totals | ({"cache_bytes": cache_size} if with_caches else {}))
        return
    what = f"{len(blobs):,} artifacts ({decimal(size)})"
    what += f" and {decimal(cache_size)} of caches" if with_caches else ""
    out.print(f"Freed {what}." if delete else f"Would free {what}. Add --delete to do it.")
    if not with_caches and (left := sum((disk.idle_cache_files() | disk.idle_dataset_caches()).values())):
        out.print(f"The caches hold {decimal(left)}. Add --caches to empty them too.")


def _make_room(cached: list[Path]) -> None:
    """Before the database is opened: on a full disk, even that would fail."""
    from edgeproof.db import disk
    from edgeproof.db.connect import configured_url
    from edgeproof.system.scratch import remove_dead_scratch

    remove_dead_scratch()
    for path in cached:
        disk.remove_cached(path)
    url = configured_url()
    if url.get_backend_name() == "sqlite" and disk.is_nearly_full(Path(str(url.database)).parent):
        disk.use_reserve(Path(str(url.database)))
