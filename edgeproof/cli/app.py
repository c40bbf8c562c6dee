"""The `edgeproof` command. Exit status: 0 done, 1 a stage or a gate failed, 2 bad input."""

import gc
import importlib
import os
import sys
from collections.abc import Sequence

from cyclopts import App, CycloptsError, Group, Parameter

from edgeproof.errors import EdgeproofError, InputError
from edgeproof.report.console import err
from edgeproof.system.redact import redact
from edgeproof.version import __version__

COMMANDS = {
    "Run a study": ("demo", "find", "init", "audit", "weights", "run", "status", "retry", "cancel"),
    "Read the results": ("report", "explain", "compare", "diff", "sql", "export"),
    "Look after what ships": ("promote", "score", "repeat"),
    "Schedule, and add machines": ("up", "worker", "deploy", "prefect"),
    "Maintain": ("doctor", "check", "gc", "migrate"),
}


def build(wanted: str | None) -> App:
    """Only the wanted command is imported, or all of them where the help will list them."""
    app = App(
        name="edgeproof",
        help="Which classifier, at which precision, should ship on a Jetson, and is its lead real?",
        version=__version__,
        default_parameter=Parameter(negative=()),
        suppress_keyboard_interrupt=False,
        result_action="return_value",
    )
    is_known = any(wanted in names for names in COMMANDS.values())
    for title, names in COMMANDS.items():
        group = Group.create_ordered(title)
        for position, name in enumerate(names):
            if name == wanted or not is_known:
                command = getattr(importlib.import_module(f"edgeproof.cli.{name}"), name)
                app.command(command, group=group, sort_key=position)
    return app


def script() -> int:
    """`main` in a process of its own, where most objects come from imports and stay to the end."""
    gc.set_threshold(100_000)
    status = main()
    gc.freeze()  # or the interpreter would search them for garbage as it exits
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    try:
        status = build(next(iter(arguments), None))(arguments, exit_on_error=False)
        sys.stdout.flush()
        return int(status or 0)  # a command that cannot fail returns nothing
    except CycloptsError:
        return 2
    except KeyboardInterrupt:
        err.print("Stopped. What had finished is kept.")
        return 130
    except BrokenPipeError:  # as with `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except EdgeproofError as error:
        err.print(redact(str(error)))
        return 2 if isinstance(error, InputError) else 1
    except Exception as error:
        from edgeproof.scheduler import faults

        if not (faults.is_passing(error) or isinstance(error, OSError)):
            raise
        err.print(faults.cause(error))
        return 1
