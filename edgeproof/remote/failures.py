"""From how ssh ended, to the cause and the fix."""

import re
import shlex
import signal
from urllib.parse import urlsplit

from edgeproof.errors import EdgeproofError, StageError, TransientError
from edgeproof.remote import supervisor

SSH_FAILED, NOT_FOUND = 255, 127


def at_login(host: str, status: int, said: str, *, answered_lately: bool) -> EdgeproofError:
    """For a login that did not get as far as our supervisor. `said` is what ssh and the board printed."""
    last, login = _last_line(said), f"`ssh {shlex.quote(host)}`"
    if status == supervisor.OLD_PYTHON:
        return StageError(
            f"{host} has Python {last}, and edgeproof needs 3.10 or newer. On a Jetson, flash JetPack 6.1 or "
            "newer. Elsewhere, upgrade the system, or put a newer python3 first on the PATH of ssh commands."
        )
    if status == NOT_FOUND:
        return StageError(f"{host} has no python3 ({last}). Run `sudo apt install python3` there.")
    if "REMOTE HOST IDENTIFICATION HAS CHANGED" in said:
        removal = re.search(r"ssh-keygen -f .*\S", said)
        return StageError(
            f"The host key of {host} has changed. Either the board was flashed again, or another machine is "
            f"answering in its place. If you know that it was flashed, remove the old key with "
            f"`{removal[0] if removal else 'ssh-keygen -R HOSTNAME'}`, then run {login} once."
        )
    if "Host key verification failed" in said:
        return StageError(
            f"ssh does not know the host key of {host}. Run {login} once, check the fingerprint, and accept "
            "it."
        )
    if re.search(r"Permission denied \(|Too many authentication failures", said):
        return StageError(
            f"{host} refused your ssh key ({last}). edgeproof never asks for a password. Run "
            f"`ssh-copy-id {_for_copy_id(host)}`. If your key has a passphrase, run `ssh-add`."
        )
    if status != SSH_FAILED:
        return StageError(
            f"The login to {host} did not start Python ({last or f'status {status}'}). Check that "
            f"`ssh {shlex.quote(host)} python3 --version` works: a shell's start-up file must not wait for "
            "input."
        )
    if "Bad configuration option" in said or "Bad owner or permissions" in said:
        return StageError(f"ssh cannot use its configuration ({last}). Correct that file.")
    if "Could not resolve hostname" in said:
        fix = "Check the name, or use the board's address. Over its USB cable, a Jetson is 192.168.55.1."
    elif "Connection refused" in said:
        fix = "Check the port, and run `sudo systemctl enable --now ssh` on the board."
    else:
        fix = f"Check that the board is on and connected, and that {login} works."
    return (TransientError if answered_lately else StageError)(f"Cannot reach {host} ({last}). {fix}")


def at_work(host: str, status: int, said: str) -> EdgeproofError:
    """For a login that ended before its answer came."""
    last = _last_line(said)
    if status == supervisor.CANNOT_WRITE:
        return TransientError(
            f"Cannot write to ~/{supervisor.FOLDER} on {host}: {last}. Check that the board's disk is not "
            "full. Everything in that folder can be deleted."
        )
    if status in (SSH_FAILED, supervisor.LINK_LOST) or status <= 0:
        cause = f" ({last})" if last and status == SSH_FAILED else ""
        return TransientError(f"The link to {host} was lost{cause}. Check the board's power and network.")
    if status == 128 + signal.SIGTERM:
        return TransientError(f"The work on {host} was told to end, as it is when the board shuts down.")
    if status == 128 + signal.SIGKILL:
        return TransientError(
            f"The work on {host} was killed (SIGKILL), most often for lack of memory. Try a smaller batch "
            "size."
        )
    how = (
        signal.strsignal(status - 128) if status - 128 in signal.valid_signals() else f"exit status {status}"
    )
    return StageError(
        f"The work on {host} crashed ({how}). {last} Run `edgeproof doctor --ssh {shlex.quote(host)}`."
    )


def _for_copy_id(host: str) -> str:
    """ssh-copy-id takes a port as an option."""
    url = urlsplit(host)
    if not url.scheme:
        return shlex.quote(host)
    user = f"{url.username}@" if url.username else ""
    return f"-p {url.port or 22} {shlex.quote(f'{user}{url.hostname}')}"


def _last_line(said: str) -> str:
    return "".join(filter(str.isprintable, said.strip().rpartition("\n")[2]))[:300].rstrip(".")
