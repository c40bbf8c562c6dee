"""edgeproof repeat"""

from dataclasses import asdict
from pathlib import Path

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.report.console import out


def repeat(bundle: Path, data: Path, /, *, ssh: str | None = None, json: JsonFlag = False) -> int:
    """Train a bundle's model again on the same splits. Exit with 1 unless the file is the same.

    Args:
        bundle: A folder that `export` wrote.
        data: The dataset that it was made from. It may have moved, or grown.
        ssh: A board, as user@host, on which to build and score a TensorRT bundle's engine.
    """
    from edgeproof.api.repeat import repeat

    found = repeat(bundle, data, ssh=ssh)
    if json:
        print_json(asdict(found))
    else:
        out.print(f"\n{found.headline}", style="bold green" if found.same else "bold red")
        for line in found.differences:
            out.print(f"- {line}")
        out.print(f"Its verdict: edgeproof report {found.run_id}")
    return int(not found.same)
