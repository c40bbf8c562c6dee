"""Runs a device's stages on a board over ssh.

On the workstation, `rig` turns each call into a request and `link` carries it. On the board, `supervisor`
keeps the link and the files, `libraries` installs what is missing, and `worker` does the work with
`runtimes.rig`. The board imports this file before it has any library.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from edgeproof.runtimes.device import Device

RESTART_S = 120


def describe(runtime: str, ssh: str, log: Callable[[str], None] = lambda text: None) -> Device:
    """The board's facts for keys. On first use this sets the board up, which `log` hears about.

    Every failure is a StageError, with the fix. A board that answered lately may be restarting, so it is
    waited for.
    """
    from contextlib import closing

    import tenacity

    from edgeproof.errors import StageError, TransientError
    from edgeproof.remote.link import last_answer
    from edgeproof.remote.rig import SshRig

    patiently = tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(TransientError),
        wait=tenacity.wait_exponential(max=15),
        stop=tenacity.stop_after_delay(RESTART_S),
        before_sleep=lambda _: log(f"Waiting for {ssh}."),
        reraise=True,
    )
    try:
        with closing(SshRig(runtime, ssh, log=log)) as rig:
            return patiently(rig.describe)
    except TransientError as error:
        last_answer(ssh).unlink(missing_ok=True)  # so that the next stage does not wait for it again
        raise StageError(str(error)) from None
