"""A real sshd on a loopback port, with keys and configuration of its own. Each Host entry is one board."""

import contextlib
import getpass
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import psutil

from edgeproof.remote.supervisor import FOLDER
from tests.runtimes import boards
from tests.runtimes.support import environment, unavailable
from tests.servers import Process, free_port

SSHD = "/usr/sbin/sshd"


class Sshd:
    def __init__(self, folder, python=None):
        """`python` is the boards' environment."""
        if not (shutil.which(SSHD) and shutil.which("ssh")):
            unavailable("openssh-server is not installed")
        self.folder, self.port, self.python = folder, free_port(), python or environment(".venv-board")
        self.home, self.tmp = folder / "a home", folder / "tmp"
        self.kept = self.home / FOLDER
        for made in (self.home, self.tmp, folder / "hosts"):
            made.mkdir()
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # Without it, sshd does not start as root.
        for name in ("host", "user", "stranger"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        for name, key in {"known": "host.pub", "changed": "stranger.pub"}.items():
            (folder / name).write_text(f"[127.0.0.1]:{self.port} {(folder / key).read_text()}")
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\n"
            f"AuthorizedKeysFile {folder}/user.pub\nPidFile none\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f'KexAlgorithms curve25519-sha256\nAcceptEnv BOARD\nSetEnv "HOME={self.home}"\n'
            f'ForceCommand . "{folder}/profiles/$BOARD"; eval "$SSH_ORIGINAL_COMMAND"\n'
        )
        # ssh finds the user's own configuration by the password file, so only -F can keep it out.
        (folder / "config").write_text(f"Include {folder}/hosts/*\n")
        boards.write(folder, {"bin/ssh": f'#!/bin/sh\nexec {shutil.which("ssh")} -F {folder}/config "$@"'})

    def start(self):
        self.server = Process([SSHD, "-D", "-e", "-f", self.folder / "sshd_config"], self.folder / "sshd.log")
        self.server.wait_until_it_says("Server listening")

    def stop(self):
        self.server.kill()

    def board(self, name, profile="", options=None, **variables):
        """A Host entry. `profile` and `variables` are what the board's shell sets up at login."""
        variables = {
            "PATH": f"{self.python}/bin:/usr/bin:/bin",
            "TMPDIR": self.tmp,
            "OMP_NUM_THREADS": 1,
            "PIP_CONFIG_FILE": os.devnull,
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": self.python / "wheels",
        } | variables
        exports = "".join(f"export {key}={shlex.quote(str(value))}\n" for key, value in variables.items())
        boards.write(self.folder, {f"profiles/{name}": exports + profile})
        options = {
            "HostName": "127.0.0.1",
            "Port": self.port,
            "User": getpass.getuser(),
            "IdentityFile": self.folder / "user",
            "IdentitiesOnly": "yes",
            "IdentityAgent": "none",
            "UserKnownHostsFile": self.folder / "known",
            "GlobalKnownHostsFile": os.devnull,
            "SetEnv": f"BOARD={name}",
        } | (options or {})
        entry = "".join(f"  {key} {value}\n" for key, value in options.items())
        (self.folder / "hosts" / name).write_text(f"Host {name}\n{entry}")
        return name

    def working(self):
        """The processes on the board, whoever their parent now is."""
        found = []
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get("HOME") == str(self.home):
                    found.append(process)
        return found

    def logins(self):
        """The server's end of each link."""
        return [
            process
            for process in self.server.family()
            if process.pid != self.server.popen.pid and process.name().startswith("sshd")
        ]

    def files(self):
        """What the board keeps. A file that is sent again gets another inode."""
        return {path.name: path.stat().st_ino for path in (self.kept / "files").iterdir()}
