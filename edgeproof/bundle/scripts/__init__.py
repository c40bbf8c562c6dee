"""A bundle's scripts. They run where edgeproof is not installed, on Python 3.10, numpy 1 and Pillow 9.0.

Here they import the functions that the verdict used. `standalone` puts the code itself in their place.
"""

import ast
import inspect
import re
from importlib import import_module, resources


def standalone(script: str, application: str | None = None) -> str:
    """The text of a script in this folder. For an application, OpenCV reads the frames in place of Pillow."""
    text = (resources.files(__name__) / script).read_text("utf-8")
    text = text.replace("with_pillow", "with_opencv") if application else text
    copied: dict[str, str] = {}
    for module, names in re.findall(r"^from (edgeproof\S+) import (.*)", text, re.MULTILINE):
        for name in names.split(", "):
            _copy(module, name, copied)
    imports = {code for code in copied.values() if code.startswith(("import ", "from "))}
    missing = sorted(imports - set(text.splitlines()))
    definitions = [code for code in copied.values() if code not in imports]
    block = "".join(f"{line}\n" for line in missing) + "\n" + "\n\n\n".join(definitions) + "\n\n"
    return re.sub(r"(^from edgeproof.*\n)+", lambda _: block, text, count=1, flags=re.MULTILINE)


def _copy(module: str, name: str, copied: dict[str, str]) -> None:
    """Add the code that defines `name` in that module, after the code of every name that it uses."""
    source = inspect.getsource(import_module(module))
    for node in ast.parse(source).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in (alias for alias in node.names if name == (alias.asname or alias.name)):
                origin = getattr(node, "module", None)
                if origin and origin.startswith("edgeproof"):
                    _copy(origin, name, copied)
                else:
                    copied[name] = f"from {origin} " * bool(origin) + f"import {ast.unparse(alias)}"
        elif name in _defined(node):
            code = str(ast.get_source_segment(source, node))
            if code not in copied.values():
                for used in dict.fromkeys(part.id for part in ast.walk(node) if isinstance(part, ast.Name)):
                    if used not in _defined(node):
                        _copy(module, used, copied)
                assert name not in copied, f"Two modules that bundles copy both define {name}."
                copied[name] = code


def _defined(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        return [node.name]
    targets = node.targets if isinstance(node, ast.Assign) else []
    return [part.id for target in targets for part in ast.walk(target) if isinstance(part, ast.Name)]
