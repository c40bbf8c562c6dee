"""The bundle's classify.py, which must run where edgeproof is not installed."""

import inspect
from importlib import resources

from edgeproof.metrics.decision import sureness
from edgeproof.study import pixels

_IMPORT = (
    "from edgeproof.metrics.decision import sureness\nfrom edgeproof.study.pixels import crop, normalize\n"
)


def classify_script() -> str:
    """The template, with the functions that the verdict used in place of their import."""
    functions = [inspect.getsource(value) for value in vars(pixels).values() if inspect.isfunction(value)]
    functions.append(inspect.getsource(sureness))
    template = resources.files("edgeproof.bundle") / "templates" / "classify.py"
    return template.read_text("utf-8").replace(_IMPORT, "\n" + "\n\n".join(functions))
