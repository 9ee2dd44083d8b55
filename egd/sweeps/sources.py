"""The versions of all the code that a process has loaded, however a run might reach it."""

import functools
import hashlib
import importlib.util
import inspect
import os
import sys
import time
import uuid
from pathlib import Path
from types import FunctionType

from egd._fingerprint import Fingerprint, is_installed, is_library

Versions = dict[str, str]

_STARTED = time.time()
# The version of each module when it was first seen, beside its spec, which a reload replaces.
_seen: dict[str, tuple[object, str | None]] = {}


def modules() -> Versions:
    """Return the versions of the user's imported modules."""
    for name, module in sys.modules.copy().items():
        if not is_library(name) and name not in ("__main__", "__mp_main__"):
            # Unlike getattr, this does not wake a module that is imported lazily.
            spec = inspect.getattr_static(module, "__spec__", None)
            if name not in _seen or _seen[name][0] is not spec:
                _seen[name] = spec, _as_loaded(inspect.getattr_static(module, "__file__", None))
    return {name: each for name, (_, each) in _seen.items() if each and name in sys.modules}


def main() -> Versions:
    """Return the version of the script, or those of a notebook's functions and classes."""
    namespace = vars(sys.modules["__main__"]).copy()
    if script := _script(namespace.get("__file__")):
        return {"(script)": script}
    return {
        f"(notebook) {name}": Fingerprint(value, with_globals=False).digest
        for name, value in namespace.items()
        if isinstance(value, FunctionType | type) and value.__module__ == "__main__"
    }


def on_disk(name: str) -> str:
    """Return the version that an import of a module would load, or "" if there is none."""
    try:
        return _version(importlib.util.find_spec(name).origin)  # type: ignore[union-attr, arg-type]
    except (ImportError, ValueError, AttributeError, TypeError, OSError):
        return ""


def libraries() -> list[str]:
    """Identify Python, egd, and the installed packages by the installers' lists of their files."""
    folders = map(Path, filter(is_installed, set(sys.path)))
    files = [record for folder in folders for record in folder.glob("*.dist-info/RECORD")]
    files += Path(__file__).parents[1].rglob("*.py")  # egd may be run from a checkout
    return [sys.version, sys.modules["egd"].__version__, *sorted(map(_version, files))]


def _version(file: str | Path) -> str:
    return hashlib.sha256(Path(file).read_bytes()).hexdigest()[:16]


def _as_loaded(file: object) -> str | None:
    """Return the version of a file of the user's, of which this process has loaded the code.

    One that was written since the process began may be newer than that code. Its version then gets
    an ending that no other process will share.
    """
    if not isinstance(file, str) or is_installed(file) or not os.path.isfile(file):
        return None
    return _version(file) + (uuid.uuid4().hex[:8] if os.path.getmtime(file) > _STARTED else "")


_script = functools.cache(_as_loaded)
