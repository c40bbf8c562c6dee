"""`edgeproof prefect`."""

import subprocess
import sys
from typing import Annotated

from cyclopts import Parameter


def prefect(*arguments: Annotated[str, Parameter(allow_leading_hyphen=True)]) -> int:
    """Run one of Prefect's own commands on the server of `edgeproof up`, which gives it the password.

    Args:
        arguments: What you would type after `prefect`, such as: flow-run ls
    """
    from edgeproof.flows import server

    environment = server.client_environment(server.required_url())
    return subprocess.run([sys.executable, "-m", "prefect", *arguments], env=environment).returncode
