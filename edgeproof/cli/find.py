"""`edgeproof find`."""

from pathlib import Path

from edgeproof.cli import flags
from edgeproof.cli.output import JsonFlag
from edgeproof.errors import InputError
from edgeproof.report.console import err


def find(
    data: Path,
    /,
    *,
    needs: flags.RequirementFlags = flags.NONE,
    minutes: float = 60,
    ssh: str | None = None,
    name: str | None = None,
    to: Path | None = None,
    dry_run: bool = False,
    gate: bool = False,
    json: JsonFlag = False,
) -> int:
    """Search for the model to ship, within a budget. It writes a study with `search`, and runs it.

    Parameters
    ----------
    data
        A folder of class folders, with or without train/ val/ test/, or any other form of dataset.
    minutes
        The budget. A larger one goes on from a smaller one.
    ssh
        A Jetson to ship on, as user@host. Without it, this machine's CPU is the target.
    name
        The study's name. Without it, the dataset's.
    to
        The study file to write. Without it, NAME.yaml.
    dry_run
        Write the study and check it, but run nothing.
    gate
        Exit with 1 unless a file meets every requirement.
    """
    from ruamel.yaml import YAML

    from edgeproof.cli.run import run
    from edgeproof.data.readers import outline
    from edgeproof.study.load import validate_study
    from edgeproof.study.template import is_from_find, search_study, study_name

    limits, name = flags.requirements(needs), name or study_name(data)
    to = to or Path(f"{name}.yaml")
    text = search_study(data, to, name, minutes, limits, ssh)
    outline(validate_study(YAML(typ="safe").load(text), "find", to.absolute().parent).dataset)
    try:
        if to.exists() and not is_from_find(to.read_bytes()):
            raise InputError(
                f"{to} exists. Run it with `edgeproof run {to}`, or name another file with --to."
            )
        to.write_text(text, "utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {to}: {error.strerror}. Name another file with --to.") from None
    err.print(f"Wrote {to}.", soft_wrap=True)
    return run(to, dry_run=dry_run, gate=gate, json=json)
