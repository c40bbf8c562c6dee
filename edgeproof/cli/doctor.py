"""`edgeproof doctor`."""

import textwrap
from itertools import chain
from pathlib import Path

from edgeproof.cli.output import JsonFlag, print_json
from edgeproof.errors import InputError
from edgeproof.report.console import out

STATUS_WIDTH, NAME_WIDTH = 9, 28


def doctor(*, ssh: str | None = None, json: JsonFlag = False) -> int:
    """Test this machine or a board: versions, sensors, and tiny models in each precision on each runtime.

    It changes no setting. Attach the output of --json to a bug report: it holds no password.

    Args:
        ssh: Test this board in place of this machine, such as me@orin.local. The first time, that sets it up.
    """
    from edgeproof.doctor import board, engines, machine
    from edgeproof.runtimes.survey import survey
    from edgeproof.study.target import ssh_destination

    if ssh is None:
        here = survey(Path.cwd())
        pending = chain(
            machine.versions(here), machine.services(), machine.jetson(here), engines.engines(here)
        )
    else:
        try:
            ssh = ssh_destination(ssh)
        except ValueError as error:
            raise InputError(f"--ssh: {error}") from None
        pending = chain(board.checks(ssh))
    checks = []
    for check in pending:
        checks.append(check)
        if not json:
            status = check.status.upper() if check.status == "failed" else check.status
            detail = textwrap.indent(check.detail, " " * (STATUS_WIDTH + NAME_WIDTH)).lstrip()
            out.print(f"{status:{STATUS_WIDTH}}{check.name:{NAME_WIDTH}}{detail}")
    failed = list(dict.fromkeys(check.name for check in checks if check.status == "failed"))
    if json:
        print_json({"ok": not failed, "ssh": ssh, "checks": [check._asdict() for check in checks]})
    else:
        ending = f"To fix: {', '.join(failed)}." if failed else f"{ssh or 'This machine'} is ready."
        out.print(f"\n{ending}")
    return 1 if failed else 0
