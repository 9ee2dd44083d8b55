"""The versions of all the user's code that a process has loaded, however a run might reach it."""

import ast
import functools
import hashlib
import importlib.util
import os
import sys
import time
import uuid
from pathlib import Path
from types import FunctionType
from typing import Any

from egd._fingerprint import Fingerprint, is_installed, is_library

_STARTED = time.time()
# The version of each module when it was first seen, beside its spec, which a reload replaces.
_seen: dict[str, tuple[Any, str | None]] = {}


def modules() -> dict[str, str]:
    """Return the versions of the user's imported modules."""
    versions = {}
    for name, module in sys.modules.copy().items():
        spec = _attributes(module).get("__spec__")
        if name not in _seen or _seen[name][0] is not spec:
            _seen[name] = spec, _loaded_version(file) if (file := _own_file(name)) else None
        if version := _seen[name][1]:
            versions[name] = version
    return versions


def main() -> dict[str, str]:
    """Return the version of the script, or those of a notebook's functions and classes."""
    namespace = vars(sys.modules["__main__"])
    file = namespace.get("__file__") or ""
    if os.path.isfile(file) and not is_installed(file):
        return {"__main__": _script_version(file)}
    return {
        f"__main__:{name}": Fingerprint(value, with_globals=False).digest[:16]
        for name, value in namespace.copy().items()
        if isinstance(value, FunctionType | type) and value.__module__ == "__main__"
    }


def on_disk(name: str) -> str:
    """Return the version that an import of a module would load, or "" if there is none."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return ""
    return _version(spec.origin) if spec and spec.origin and spec.has_location else ""


def installed() -> list[bytes]:
    """Identify the installed packages, by the installers' lists of their files and hashes."""
    folders = filter(is_installed, set(sys.path))
    records = (record for folder in folders for record in Path(folder).glob("*.dist-info/RECORD"))
    return sorted(hashlib.sha256(record.read_bytes()).digest() for record in records)


def last_edit() -> float:
    """Return when any of the user's imported modules was last written."""
    return max(map(os.path.getmtime, filter(None, map(_own_file, sys.modules.copy()))), default=0)


def _attributes(module: Any) -> dict[str, Any]:
    """Look into a module without waking one that is imported lazily."""
    try:
        return object.__getattribute__(module, "__dict__")
    except AttributeError:
        return {}


def _own_file(name: str) -> str | None:
    file = _attributes(sys.modules.get(name)).get("__file__")
    if not isinstance(file, str) or name in ("__main__", "__mp_main__"):
        return None
    return None if is_installed(file) or is_library(name) or not os.path.isfile(file) else file


def _loaded_version(file: str) -> str:
    """A file written since this process began may be newer than the code that was loaded from it.

    Its version then gets an ending that no other process will share.
    """
    return _version(file) + (uuid.uuid4().hex[:8] if os.path.getmtime(file) > _STARTED else "")


_script_version = functools.cache(_loaded_version)


def _version(file: str) -> str:
    return _digest(Path(file).read_bytes())


@functools.lru_cache(maxsize=256)
def _digest(source: bytes) -> str:
    """Digest a file without its comments and layout, and without the extent of its sweeps."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):  # an extension module, or a file that is being edited
        return hashlib.sha256(source).hexdigest()[:16]
    if b"sweep" in source:
        _drop_sweeps(tree)
    return hashlib.sha256(ast.dump(tree).encode()).hexdigest()[:16]


def _drop_sweeps(tree: ast.Module) -> None:
    """Leave out the arguments of cached sweeps, which count by value, and what follows the last."""
    calls: list[Any] = list(filter(_is_cached_sweep, ast.walk(tree)))
    nodes: list[Any] = [tree]
    for node in nodes:  # which grows, by all but the definitions that hold no such sweep
        if not hasattr(node, "decorator_list") or any(part in calls for part in ast.walk(node)):
            nodes.extend(ast.iter_child_nodes(node))
    names = {node.id for call in calls for node in ast.walk(call) if isinstance(node, ast.Name)}
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            if all(getattr(target, "id", None) in names for target in targets):
                node.value = ast.Constant(None)
        elif isinstance(getattr(node, "body", None), list):
            ends = [at for at, line in enumerate(node.body) if getattr(line, "value", 0) in calls]
            # In a loop, what follows one sweep comes before the next.
            if ends and isinstance(node, ast.Module | ast.If | ast.With | ast.FunctionDef):
                later = node.body[ends[-1] + 1 :]
                node.body[ends[-1] + 1 :] = [line for line in later if hasattr(line, "name")]
    for call in calls:
        call.args, call.keywords = [], []


def _is_cached_sweep(node: ast.AST) -> bool:
    return (
        isinstance(node, ast.Call)
        and ast.unparse(node.func) in ("sweep", "egd.sweep")
        and any(keyword.arg == "cache" for keyword in node.keywords)
    )
